//! Upstream's examples, as configurations that the plugin validates.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Value as Json, json};
use upjet::{
    Error, PluginSource, Provider, Reference, Value,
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

/// Values of the form that the plugin wants, by a part of the field's name. The first counts.
const STAND_INS: [(&str, &str); 28] = [
    (
        "image_recipe_arn",
        "arn:aws:imagebuilder:us-east-1:123456789012:image-recipe/a/1.0.0",
    ),
    (
        "infrastructure_configuration_arn",
        "arn:aws:imagebuilder:us-east-1:123456789012:infrastructure-configuration/a",
    ),
    ("arn", ARN),
    ("ipv6_cidr", "2001:db8::/56"),
    ("cidr", "10.0.0.0/16"),
    ("http_method", "GET"),
    ("launch_template", "lt-0123456789abcdef0"),
    ("user_pool", "us-east-1_standin"),
    ("account_id", "123456789012"),
    ("application_id", "abc1234"),
    ("attachment_id", "attachment-0123456789abcdef0"),
    ("attachment_type", "VPC"),
    ("authentication_type", "USERPOOL"),
    ("baseline_id", "pb-0123456789abcdef0"),
    ("client_id", "standin"),
    ("core_network_id", "core-network-0123456789abcdef0"),
    ("deployment_strategy_id", "abc1234"),
    ("file_system_id", "fs-0123456789abcdef0"),
    ("identity_pool_id", "us-east-1:0123-4567"),
    ("index_id", UUID),
    ("keyspace_name", "standin"),
    ("principal_id", UUID),
    ("security_group", "sg-0123456789abcdef0"),
    ("server_id", "s-0123456789abcdef0"),
    ("subnet", "subnet-0123456789abcdef0"),
    ("vpc", "vpc-0123456789abcdef0"),
    ("type", "ipsec.1"),
    ("", "stand-in-0123456789abcdef0"),
];
const ARN: &str = "arn:aws:iam::123456789012:role/stand-in";
const UUID: &str = "01234567-89ab-cdef-0123-456789abcdef";

/// A value of the sort that a reference would give. `refusal` is what the plugin has said to an
/// earlier try: only it can tell that it wants two items, or the ARN of a kind outside the corpus.
fn stand_in(member: &Member, target: &Reference, refusal: &str) -> Json {
    let name = member.terraform_name.as_str();
    let wants_arn = target.unserved.is_some() && refusal.contains(name);
    let name = match name {
        _ if name.contains("arn") => name,
        _ if wants_arn || target.attribute.as_deref() == Some("arn") => "arn",
        "id" => "launch_template",
        _ => name,
    };
    let found = STAND_INS.iter().find(|(part, _)| name.contains(part));
    let text = found.map_or("", |(_, text)| text);
    match member.form {
        Form::Leaf(_) => json!(text),
        _ if refusal.contains("2 item minimum") => json!([text, format!("{text}1")]),
        _ => json!([text]),
    }
}

/// Gives a value to each field that `spec` fills by a reference or a selector.
fn resolve(layout: &Layout, spec: &mut Json, refusal: &str) {
    if let Json::Array(items) = spec {
        for item in items {
            resolve(layout, item, refusal);
        }
        return;
    }
    for member in &layout.members {
        if let Input::Reference(link) = &member.input
            && spec[&member.name].is_null()
            && !(spec[&link.ref_field].is_null() && spec[&link.selector_field].is_null())
        {
            spec[&member.name] = stand_in(member, &link.target, refusal);
        } else if let Some((layout, inner)) = member.form.layout().zip(spec.get_mut(&member.name)) {
            resolve(layout, inner, refusal);
        }
    }
}

/// Evaluates each string that is an expression, as the controller does.
fn evaluate(json: &mut Json) -> upjet::Result<()> {
    match json {
        Json::Array(items) => items.iter_mut().try_for_each(evaluate),
        Json::Object(members) => members.values_mut().try_for_each(evaluate),
        Json::String(text) => {
            if let Some(value) = upjet_nofork::expression::evaluate(text)? {
                *text = value;
            }
            Ok(())
        }
        _ => Ok(()),
    }
}

/// Whether `value` has a list where `schema` wants an object, which the API server refuses.
fn has_list_for_object(schema: &Json, value: &Json) -> bool {
    match value {
        Json::Array(_) if schema["type"] == "object" => true,
        Json::Array(items) => items
            .iter()
            .any(|it| has_list_for_object(&schema["items"], it)),
        Json::Object(fields) => fields
            .iter()
            .any(|(name, field)| has_list_for_object(&schema["properties"][name], field)),
        _ => false,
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

/// Returns the fields that are pruned, or `None` if upstream's own CRDs refuse the manifest.
fn admit(upstream: &Upstream, manifest: &mut Json) -> Option<Vec<String>> {
    let crds = upstream.crds.iter().filter(|crd| defines(crd, manifest));
    let version = crds
        .flat_map(|crd| items(&crd["spec"]["versions"]))
        .find(|it| it["name"] == api_version(manifest).1)?;
    let schema = &version["schema"]["openAPIV3Schema"];
    (!has_list_for_object(schema, manifest)).then(|| prune(schema, manifest))
}

fn read(kind: &Kind, mut spec: Json, refusal: &str) -> upjet::Result<Value> {
    evaluate(&mut spec)?;
    resolve(&kind.layout, &mut spec, refusal);
    let mut secrets = Secrets::default();
    let named = kind.layout.secret_refs(&spec);
    let data: Arc<SecretData> = Arc::new(
        named
            .iter()
            .map(|it| (&it.key, "StandIn0123456789abc"))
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
    refusal: &str,
) -> upjet::Result<()> {
    let stored = kind.convert(manifest.clone(), &kind.version)?;
    let object = serde_json::from_str(&stored.to_string())?;
    kind.check_parked(&object)?;
    let [enforced, initial] =
        ["forProvider", "initProvider"].map(|it| read(kind, stored["spec"][it].clone(), refusal));
    let mut config = upjet::diff::merge(kind.schema.block(), &enforced?, &initial?).config;
    if let Some(argument) = &kind.settings.external_name.argument {
        let metadata = &stored["metadata"];
        let name = metadata["annotations"]["crossplane.io/external-name"]
            .as_str()
            .or(metadata["name"].as_str());
        config.insert(argument, name.ok_or_else(|| Error::new("no name"))?);
    }
    kind.hooks.inject_config(&mut config, &object)?;
    kind.schema.block().complete(&mut config);
    session.validate(&kind.schema, &config).await
}

async fn validate_with_stand_ins(
    session: &dyn Session,
    kind: &Kind,
    manifest: &Json,
) -> upjet::Result<()> {
    match validate(session, kind, manifest, "").await {
        Ok(()) => Ok(()),
        Err(refusal) => validate(session, kind, manifest, &refusal.to_string()).await,
    }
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
            tried += 1;
            let Some(pruned) = admit(upstream, manifest) else {
                let cause = "upstream's own CRDs refuse it".into();
                failures.entry(cause).or_default().push(place.clone());
                continue;
            };
            for field in pruned {
                println!("{}: upstream's own CRD has no `{field}`", place.display());
            }
            let mut kinds = catalog
                .scoped_kinds()
                .filter(|(kind, _)| manifest["kind"] == kind.name);
            let outcome = match kinds
                .find(|(kind, scope)| catalog.group(kind, *scope) == api_version(manifest).0)
            {
                // It is the example's own kind, and the plugin never sees it.
                Some((kind, _)) if kind.name == "ClusterAuth" => {
                    read(kind, manifest["spec"]["forProvider"].clone(), "").map(drop)
                }
                Some((kind, _)) => validate_with_stand_ins(&*session, kind, manifest).await,
                None => Err(Error::new("its kind is not served")),
            };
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
