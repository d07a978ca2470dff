//! The CRD of a managed resource.

use serde_json::{Value as Json, json};
use upjet_core::{
    Catalog, Kind, Mode, Scope,
    layout::{Input, Layout, Member},
    versions::Spoke,
};

use crate::{
    DEFAULT_NAMESPACE, Endpoint, common,
    definition::{Names, age_column, column, version},
    fields::{Fields, Section, is_typed, min_size, narrow},
    openapi::{Build, array, int64, object, one_of, root, string, strip_descriptions},
};

/// etcd's default limit of 1.5 MiB, less room for what the API server adds.
const MAX_BYTES: usize = 1504 * 1024;

const CEL_KEYWORDS: &str = "true false null in as break const continue else for function if \
    import let loop package namespace return var void while";

/// Why a kind has no CRD.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CrdError {
    /// The API server could not store it.
    #[error(
        "{type_name}: its CRD takes at least {} KiB even without descriptions, \
         and the API server stores at most {} KiB",
        bytes / 1024,
        MAX_BYTES / 1024
    )]
    #[non_exhaustive]
    TooLarge {
        /// The Terraform type.
        type_name: String,
        /// The least that its CRD would take.
        bytes: usize,
    },
}

/// The CRD of `kind` in `scope`. Descriptions are left out if it would otherwise be too large for
/// the API server to store.
///
/// A kind with several versions names a conversion webhook, which [`Endpoint::connect`] locates.
pub fn managed_crd(catalog: &Catalog, kind: &Kind, scope: Scope) -> Result<Json, CrdError> {
    let fits = |bytes| match bytes {
        ..=MAX_BYTES => Ok(()),
        _ => Err(CrdError::TooLarge {
            type_name: kind.type_name().into(),
            bytes,
        }),
    };
    // A data source has no `initProvider`.
    let sections = if kind.mode == Mode::Resource { 3 } else { 2 };
    let layout = kind.layout.glance();
    fits(min_size(&layout, sections))?;
    let hub = version(&kind.version, columns(), schema(kind, &layout, scope));
    let versions = [hub]
        .into_iter()
        .chain(kind.spokes.iter().map(|it| spoke(kind, &layout, it, scope)))
        .collect();
    let mut crd = names(catalog, kind, scope).crd(["managed", catalog.short_name()], versions);
    if !kind.spokes.is_empty() {
        crd["spec"]["conversion"] = Endpoint::service(catalog, DEFAULT_NAMESPACE).conversion();
    }
    if fits(stored_size(&crd)).is_err() {
        let versions = crd["spec"]["versions"].as_array_mut().into_iter().flatten();
        for version in versions {
            strip_descriptions(&mut version["schema"]["openAPIV3Schema"]);
        }
        fits(stored_size(&crd))?;
    }
    Ok(crd)
}

pub(crate) fn names<'a>(catalog: &Catalog, kind: &'a Kind, scope: Scope) -> Names<'a> {
    Names {
        group: catalog.group(kind, scope),
        kind: &kind.name,
        plural: &kind.plural,
        scope,
    }
}

/// The API server's JSON spells each of `<`, `>` and `&` in six bytes.
fn stored_size(crd: &Json) -> usize {
    let text = crd.to_string();
    text.len() + 5 * text.matches(['<', '>', '&']).count()
}

fn spoke(kind: &Kind, hub: &Layout, spoke: &Spoke, scope: Scope) -> Json {
    let mut schema = schema(kind, &spoke.layout, scope);
    for section in ["forProvider", "initProvider"] {
        if let Some(fields) = schema["properties"]["spec"]["properties"].get_mut(section) {
            narrow(fields, &spoke.layout, hub);
        }
    }
    let version = version(&spoke.name, columns(), schema).with("storage", false);
    match &spoke.declared.deprecated {
        Some(warning) => version
            .with("deprecated", true)
            .with("deprecationWarning", warning.as_str()),
        None => version,
    }
}

fn columns() -> Vec<Json> {
    vec![
        column("SYNCED", ".status.conditions[?(@.type=='Synced')].status"),
        column("READY", ".status.conditions[?(@.type=='Ready')].status"),
        column(
            "EXTERNAL-NAME",
            r".metadata.annotations.crossplane\.io/external-name",
        ),
        age_column(),
    ]
}

fn schema(kind: &Kind, layout: &Layout, scope: Scope) -> Json {
    let observed = Fields {
        scope,
        section: Section::AtProvider,
    }
    .object(layout);
    let status = object([
        (
            "atProvider",
            observed.described("What was last observed, without secrets."),
        ),
        ("conditions", common::conditions()),
        (
            "lastHandledReconcileAt",
            string("The last reconcile request that was handled."),
        ),
        (
            "observedGeneration",
            int64("The generation that the status describes."),
        ),
    ])
    // Argo CD and Flux call an object without a status healthy, before any controller has seen it.
    .with("default", json!({"observedGeneration": 0}));
    let verb = if kind.mode == Mode::Resource {
        "Manages"
    } else {
        "Reads"
    };
    let notice = if kind.schema.block().deprecated {
        "Deprecated. "
    } else {
        ""
    };
    let about = format!(
        "{verb} one {}. {notice}{}",
        kind.type_name(),
        kind.schema.block().description.trim()
    );
    root([
        ("spec", spec(kind.mode, layout, scope)),
        ("status", status.described("The observed state.")),
    ])
    .requiring(["spec"])
    .described(about.trim_end())
}

fn spec(mode: Mode, layout: &Layout, scope: Scope) -> Json {
    let given = |member: &&Member| {
        member.required && matches!(member.input, Input::Plain | Input::Secret { .. })
    };
    let (always, unless_observing): (Vec<&Member>, Vec<_>) = layout
        .members
        .iter()
        .filter(given)
        .partition(|member| member.identifier || mode != Mode::Resource);
    let section = |section| Fields { scope, section }.object(layout);
    let enforced =
        section(Section::ForProvider).requiring(always.into_iter().map(Member::spec_name));
    let mut properties = vec![("forProvider", enforced.described("The arguments."))];
    if mode == Mode::Resource {
        let initial =
            section(Section::InitProvider).described("Arguments that apply at creation only.");
        properties.push(("initProvider", initial));
    }
    properties.extend(controls(scope));
    let spec = object(properties)
        .requiring(["forProvider"])
        .described("The desired state.");
    let rules: Vec<Json> = unless_observing
        .into_iter()
        .filter_map(required_rule)
        .collect();
    if rules.is_empty() {
        spec
    } else {
        spec.with("x-kubernetes-validations", rules)
    }
}

/// The fields that every managed resource has.
fn controls(scope: Scope) -> impl Iterator<Item = (&'static str, Json)> {
    let policies = array(one_of(&[
        "Observe",
        "Create",
        "Update",
        "Delete",
        "LateInitialize",
        "*",
    ]));
    let default_config = match scope {
        Scope::Cluster => json!({"name": "default"}),
        Scope::Namespaced => json!({"kind": "ClusterProviderConfig", "name": "default"}),
    };
    let config = common::config_reference(scope).with("default", default_config);
    let deletion = one_of(&["Orphan", "Delete"]).with("default", "Delete");
    let deletion = deletion.described("Orphan keeps the resource when this object is deleted.");
    [
        (
            "managementPolicies",
            policies
                .with("default", ["*"])
                .described("What the controller may do."),
        ),
        (
            "providerConfigRef",
            config.described("The provider config to use."),
        ),
        (
            "writeConnectionSecretToRef",
            common::secret(scope).described("The Secret to write connection details to."),
        ),
    ]
    .into_iter()
    .chain((scope == Scope::Cluster).then_some(("deletionPolicy", deletion)))
}

/// The CEL rule that `member` is set unless the resource is only observed. `None` if CEL cannot
/// name the field, which leaves the check to the provider.
fn required_rule(member: &Member) -> Option<Json> {
    let name = member.spec_name();
    let secret = member.input != Input::Plain;
    if !secret && !is_typed(&member.form) {
        return None;
    }
    let field = cel_name(name)?;
    let writes = ["*", "Create", "Update"]
        .map(|policy| format!("'{policy}' in self.managementPolicies"))
        .join(" || ");
    let mut rule = format!("!({writes}) || has(self.forProvider.{field})");
    if !secret {
        rule += &format!(" || (has(self.initProvider) && has(self.initProvider.{field}))");
    }
    let message = format!("spec.forProvider.{name} is a required parameter");
    Some(json!({"rule": rule, "message": message}))
}

fn cel_name(name: &str) -> Option<String> {
    if CEL_KEYWORDS.split(' ').any(|keyword| keyword == name) {
        return Some(format!("__{name}__"));
    }
    let plain = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    plain.then(|| name.replace('-', "__dash__"))
}
