//! Upstream's examples, as configurations that the plugin validates.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Value as Json, json};
use upjet::{
    Error, PluginSource, Provider, Value,
    model::{Credentials, SecretData, Session},
};
use upjet_core::{
    Kind,
    layout::{Form, Input, Layout, Member, Secrets},
};
use upjet_testkit::Moto;

use crate::{
    Result,
    upstream::{self, Upstream, api_version, defines, items},
};

/// A value of the sort that a reference would give. The plugin checks the form of some.
fn stand_in(member: &Member, attribute: Option<&str>, wants_arn: bool) -> Json {
    let name = member.terraform_name.as_str();
    let text = match name {
        _ if wants_arn || attribute == Some("arn") || name.contains("arn") => {
            "arn:aws:iam::123456789012:role/stand-in"
        }
        _ if name.contains("ipv6_cidr") => "2001:db8::/56",
        _ if name.contains("cidr") => "10.0.0.0/16",
        _ if name.contains("http_method") => "GET",
        _ if name.contains("launch_template") || name == "id" => "lt-0123456789abcdef0",
        _ if name.contains("user_pool") => "us-east-1_standin",
        _ => "stand-in-0123456789abcdef0",
    };
    if matches!(member.form, Form::Leaf(_)) {
        json!(text)
    } else {
        json!([text])
    }
}

/// Gives a value to each field that `spec` fills by a reference or a selector.
fn resolve(layout: &Layout, spec: &mut Json, wants_arn: &dyn Fn(&Member) -> bool) {
    if let Json::Array(items) = spec {
        for item in items {
            resolve(layout, item, wants_arn);
        }
        return;
    }
    for member in &layout.members {
        if let Input::Reference(link) = &member.input
            && spec[&member.name].is_null()
            && !(spec[&link.ref_field].is_null() && spec[&link.selector_field].is_null())
        {
            spec[&member.name] = stand_in(
                member,
                link.target.attribute.as_deref(),
                link.target.unserved.is_some() && wants_arn(member),
            );
        } else if let Some((layout, inner)) = member.form.layout().zip(spec.get_mut(&member.name)) {
            resolve(layout, inner, wants_arn);
        }
    }
}

/// Takes out of `value` what `schema` lacks, as the API server does before any provider sees it.
/// Returns their names.
fn prune(schema: &Json, value: &mut Json) -> Vec<String> {
    match (value, schema["properties"].as_object()) {
        (Json::Array(items), _) => items
            .iter_mut()
            .flat_map(|item| prune(&schema["items"], item))
            .collect(),
        (Json::Object(fields), Some(known)) => {
            let mut pruned: Vec<_> = fields
                .keys()
                .filter(|name| !known.contains_key(*name))
                .cloned()
                .collect();
            fields.retain(|name, _| known.contains_key(name));
            pruned.extend(
                fields
                    .iter_mut()
                    .flat_map(|(name, field)| prune(&known[name], field)),
            );
            pruned
        }
        _ => Vec::new(),
    }
}

fn admit(upstream: &Upstream, manifest: &mut Json) -> Vec<String> {
    let crds = upstream.crds.iter().filter(|crd| defines(crd, manifest));
    let version = crds
        .flat_map(|crd| items(&crd["spec"]["versions"]))
        .find(|it| it["name"] == api_version(manifest).1);
    version
        .map(|it| prune(&it["schema"]["openAPIV3Schema"], manifest))
        .unwrap_or_default()
}

fn read(kind: &Kind, mut spec: Json, wants_arn: &dyn Fn(&Member) -> bool) -> upjet::Result<Value> {
    resolve(&kind.layout, &mut spec, wants_arn);
    let mut secrets = Secrets::default();
    let named = kind.layout.secret_refs(&spec);
    let data: Arc<SecretData> = Arc::new(
        named
            .iter()
            .map(|it| (&it.key, "Stand-in-0123456789"))
            .collect(),
    );
    secrets.found.extend(
        named
            .into_iter()
            .map(|it| ((it.namespace, it.name), data.clone())),
    );
    kind.layout.read_spec(&spec, &secrets)
}

async fn validate(
    session: &dyn Session,
    kind: &Kind,
    manifest: &Json,
    wants_arn: &dyn Fn(&Member) -> bool,
) -> upjet::Result<()> {
    let stored = kind.convert(manifest.clone(), &kind.version)?;
    kind.check_parked(&serde_json::from_str(&stored.to_string())?)?;
    let [enforced, initial] =
        ["forProvider", "initProvider"].map(|it| read(kind, stored["spec"][it].clone(), wants_arn));
    let mut config = upjet::diff::merge(kind.schema.block(), &enforced?, &initial?).config;
    if let Some(argument) = &kind.settings.external_name.argument {
        let metadata = &stored["metadata"];
        let name = metadata["annotations"]["crossplane.io/external-name"]
            .as_str()
            .or(metadata["name"].as_str());
        config.insert(argument, name.ok_or_else(|| Error::new("no name"))?);
    }
    kind.schema.block().complete(&mut config);
    session.validate(&kind.schema, &config).await
}

/// The target of a reference may be outside the corpus, and then only the plugin can tell that it
/// wants an ARN.
async fn validate_with_stand_ins(
    session: &dyn Session,
    kind: &Kind,
    manifest: &Json,
) -> upjet::Result<()> {
    let Err(error) = validate(session, kind, manifest, &|_| false).await else {
        return Ok(());
    };
    validate(session, kind, manifest, &|member| {
        error.to_string().contains(&member.terraform_name)
    })
    .await
}

#[tokio::test]
#[ignore = "needs a checkout of provider-upjet-aws in UPJET_UPSTREAM_AWS"]
async fn the_plugin_validates_upstreams_examples() -> Result {
    let upstream = upstream::get().await?;
    let catalog = &upstream.catalog;
    let plugin = PluginSource::from("hashicorp/aws").open(&upstream::options().await?)?;
    let session = plugin
        .configure(&Arc::new(Credentials::new(
            Moto::shared().await?.provider_config(),
        )))
        .await?;
    let mut tried = 0;
    let mut failures = BTreeMap::<String, Vec<_>>::new();
    for file in upstream::files(&upstream.path.join("examples"))? {
        let place = file.strip_prefix(&upstream.path)?.to_owned();
        for manifest in upstream::example(&file)?
            .iter_mut()
            .filter(|it| it["spec"]["forProvider"].is_object())
        {
            for field in admit(upstream, manifest) {
                println!("{}: upstream's own CRD has no `{field}`", place.display());
            }
            let mut kinds = catalog
                .scoped_kinds()
                .filter(|(kind, _)| manifest["kind"] == kind.name);
            let outcome = match kinds
                .find(|(kind, scope)| catalog.group(kind, *scope) == api_version(manifest).0)
            {
                Some((kind, _)) => validate_with_stand_ins(&*session, kind, manifest).await,
                None => Err(Error::new("its kind is not served")),
            };
            tried += 1;
            if let Err(cause) = outcome {
                failures
                    .entry(format!("{}: {cause}", manifest["kind"]))
                    .or_default()
                    .push(place.clone());
            }
        }
    }
    plugin.shutdown().await;
    let valid = tried - failures.values().map(Vec::len).sum::<usize>();
    println!("{valid} of {tried} examples are valid; the rest by cause: {failures:#?}");
    assert!(valid > 0 && valid * 100 >= tried * 99);
    Ok(())
}
