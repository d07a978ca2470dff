//! Decides which resources of a state move, and under which names.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::Value as Json;
use upjet_core::{Catalog, Error, Mode, Result, Session, names};
use upjet_state::stable_digest;

use crate::{
    address,
    file::{self, Block, Instance, StateFile},
    manifest::{self, Placement},
    references::Targets,
    resource::Resource,
    secrets::{self, Secrets},
    validation::Mender,
};

/// The resources of a state that move, and what is to be said about the others.
pub struct Conversion<'a> {
    catalog: &'a Catalog,
    placement: &'a Placement,
    lineage: &'a str,
    resources: Vec<Resource<'a>>,
    /// The blocks that stay with Terraform.
    pub left_out: Vec<LeftOut>,
    /// What must be seen to before the manifests are applied.
    pub warnings: BTreeSet<String>,
}

/// A `resource` block that stays with Terraform, with all its instances. A `removed` block cannot
/// name only some of them.
#[derive(Debug)]
#[non_exhaustive]
pub struct LeftOut {
    /// The address of the block, or of the instance at fault.
    pub address: String,
    /// Why it stays.
    pub cause: String,
    /// Whether the provider serves its type, so that it was expected to move.
    pub is_served: bool,
}

impl<'a> Conversion<'a> {
    /// `plugin` is a session without a provider config, if the provider has one.
    pub async fn new(
        state: &'a StateFile<'a>,
        catalog: &'a Catalog,
        plugin: Option<&dyn Session>,
        placement: &'a Placement,
    ) -> Self {
        let mut conversion = Self {
            catalog,
            placement,
            lineage: &state.lineage,
            resources: Vec::new(),
            left_out: Vec::new(),
            warnings: BTreeSet::new(),
        };
        let mut blocks = BTreeMap::<_, Vec<_>>::new();
        for block in state
            .resources
            .iter()
            .filter(|it| it.mode == file::Mode::Managed)
        {
            let instances = block.instances.iter().map(|instance| (block, instance));
            blocks.entry(block.address()).or_default().extend(instances);
        }
        let namer = Namer::new(blocks.values().flatten(), &placement.prefix);
        let mut mender = plugin.map(Mender::new);
        for (address, instances) in &blocks {
            match conversion
                .read_block(address, instances, &namer, plugin)
                .await
            {
                Ok(resources) => {
                    for resource in resources {
                        conversion.add(resource, mender.as_mut()).await;
                    }
                }
                Err(left_out) => conversion.left_out.push(left_out),
            }
        }
        conversion
    }

    /// How many resources move.
    pub fn count(&self) -> usize {
        self.resources.len()
    }

    /// For each resource, its Secrets and its object.
    pub fn manifests(&self) -> impl Iterator<Item = Vec<Json>> {
        let mut targets = Targets::new(&self.resources);
        let resources = self.resources.iter();
        resources.map(move |it| {
            manifest::of(it, self.catalog, self.placement, self.lineage, &mut targets)
        })
    }

    /// The HCL that makes Terraform forget the resources that move, and destroy none.
    pub fn removed_blocks(&self) -> String {
        let addresses: BTreeSet<_> = self.resources.iter().map(|it| it.block.address()).collect();
        let block = |address| {
            format!(
                "removed {{\n  from = {address}\n  lifecycle {{\n    destroy = false\n  }}\n}}\n"
            )
        };
        Vec::from_iter(addresses.iter().map(block)).join("\n")
    }

    async fn read_block(
        &self,
        address: &str,
        instances: &[(&'a Block<'a>, &'a Instance<'a>)],
        namer: &Namer<'_>,
        plugin: Option<&dyn Session>,
    ) -> Result<Vec<Resource<'a>>, LeftOut> {
        let mut resources = Vec::new();
        let mut names = BTreeSet::new();
        for &(block, instance) in instances {
            let Some(position) = self.catalog.position(Mode::Resource, &block.type_name) else {
                return Err(LeftOut {
                    address: address.into(),
                    cause: format!("{} serves no {}", self.catalog.name, block.type_name),
                    is_served: false,
                });
            };
            let kind = self.catalog.kinds[position].in_scope(self.placement.scope());
            let read = async {
                let resource =
                    Resource::read(block, instance, kind, namer.name(block, instance), plugin)
                        .await?;
                resource.check_hidden_values(&self.placement.revealed)?;
                secrets::check_storable(kind, &resource.config)?;
                if !address::is_valid(address) || !names.insert(resource.name.clone()) {
                    return Err(Error::new(
                        "its address is invalid, or is in the state twice",
                    ));
                }
                Ok(resource)
            };
            resources.push(read.await.map_err(|error| LeftOut {
                address: block.address_of(instance),
                cause: error.to_string(),
                is_served: true,
            })?);
        }
        Ok(resources)
    }

    async fn add(&mut self, mut resource: Resource<'a>, mender: Option<&mut Mender<'_>>) {
        let (kind, address) = (resource.kind, resource.address());
        for argument in secrets::mark_write_only(kind, &mut resource.config) {
            let secret = Secrets::of(&resource, self.placement, self.lineage).name("write-only");
            self.warnings.insert(format!(
                "{address}: no state holds `{argument}`; make the Secret {}/{secret} with that key",
                self.placement.secret_namespace()
            ));
        }
        if let Some(mender) = mender
            && let Some(refusal) = mender.mend(&mut resource).await
        {
            self.warnings.insert(format!(
                "{address}: edit its manifest, which the provider refuses: {refusal}"
            ));
        }
        for attribute in &resource.unknown {
            self.warnings.insert(format!(
                "{} has no `{attribute}` in this version of the plugin, so it is dropped; use the \
                 version that Terraform does",
                kind.type_name()
            ));
        }
        if resource.block.provider_words(resource.source).is_some() {
            self.warnings.insert(format!(
                "make a provider config `{}` for the provider block {}",
                self.placement.config_of(&resource),
                resource
                    .source
                    .provider
                    .as_ref()
                    .unwrap_or(&resource.block.provider)
            ));
        }
        self.resources.push(resource);
    }
}

/// Names objects after their addresses.
struct Namer<'a> {
    prefix: &'a str,
    /// How many instances of a type would have each name.
    counts: HashMap<(&'a str, String), usize>,
}

impl<'a> Namer<'a> {
    fn new(
        instances: impl Iterator<Item = &'a (&'a Block<'a>, &'a Instance<'a>)>,
        prefix: &'a str,
    ) -> Self {
        let mut namer = Self {
            prefix,
            counts: HashMap::new(),
        };
        for (block, instance) in instances {
            let key = (block.type_name.as_str(), namer.plain_name(block, instance));
            *namer.counts.entry(key).or_default() += 1;
        }
        namer
    }

    /// Where addresses such as `a_b` and `a["B"]` would give one name, each gets a digest too.
    fn name(&self, block: &Block, instance: &Instance) -> String {
        let name = self.plain_name(block, instance);
        if self.counts.get(&(block.type_name.as_str(), name.clone())) == Some(&1) {
            return name;
        }
        format!(
            "{name}-{}",
            &stable_digest([block.address_of(instance)])[..10]
        )
    }

    fn plain_name(&self, block: &Block, instance: &Instance) -> String {
        names::object_name(&format!("{} {}", self.prefix, block.words_of(instance)))
    }
}
