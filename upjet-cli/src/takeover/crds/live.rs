//! Confirms the attribute of a reference by the values that Go has resolved in a cluster.

use std::{collections::HashMap, time::Duration};

use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, ListParams};
use upjet::{Error, Json, Result, json, model::names};

use crate::takeover::{Target, family::Family, node::Link};

const LIST_TIMEOUT: Duration = Duration::from_secs(120);
/// This many objects of a kind are evidence enough.
const SAMPLE: u32 = 500;

/// Objects by their short group and kind.
#[derive(Default)]
pub(in crate::takeover) struct LiveObjects(pub HashMap<(String, String), Vec<Json>>);

impl LiveObjects {
    pub(in crate::takeover) async fn list(
        client: &kube::Client,
        families: &[Family<'_>],
    ) -> Result<Self> {
        let mut live = Self::default();
        for family in families {
            let objects = live
                .0
                .entry((family.group.into(), family.kind().into()))
                .or_default();
            for member in family.members() {
                let kind =
                    GroupVersionKind::gvk(&member.crd.group, &member.hub.name, family.kind());
                let resource = ApiResource::from_gvk_with_plural(&kind, &member.crd.names.plural);
                let api = Api::<DynamicObject>::all_with(client.clone(), &resource);
                let params = ListParams::default().limit(SAMPLE);
                let problem = match tokio::time::timeout(LIST_TIMEOUT, api.list(&params)).await {
                    Ok(Ok(list)) => {
                        objects.extend(list.items.iter().map(|object| json!(object)));
                        continue;
                    }
                    Ok(Err(kube::Error::Api(status))) if status.code == 404 => continue,
                    Ok(Err(error)) => Error::from(error).to_string(),
                    Err(_) => "no answer within 2 minutes".into(),
                };
                return Err(Error::new(format!(
                    "cannot list {}: {problem}",
                    member.crd.name()
                )));
            }
        }
        Ok(live)
    }

    /// The attributes of `target`, with `None` for its external name, that hold each value which a
    /// reference of `owner` has resolved. There are none if no object shows one.
    pub(super) fn attributes(
        &self,
        owner: (&str, &str),
        path: &[String],
        link: (&str, &Link),
        target: &Target,
    ) -> Vec<Option<String>> {
        let of = |(group, kind): (&str, &str)| {
            self.0
                .get(&(group.into(), kind.into()))
                .into_iter()
                .flatten()
        };
        let place = |object: &Json| {
            (
                object["metadata"]["namespace"].to_string(),
                object["metadata"]["name"].to_string(),
            )
        };
        let targets: HashMap<_, _> = of((target.family.group, target.family.kind()))
            .map(|it| (place(it), it))
            .collect();
        let (ref_field, link) = link;
        let mut pairs = Vec::new();
        for object in of(owner) {
            for holder in objects_at(&object["spec"]["forProvider"], path) {
                let values = items(&holder[&link.fills]);
                for reference in items(&holder[ref_field])
                    .iter()
                    .filter(|_| !values.is_empty())
                {
                    let named = (place(object).0, reference["name"].to_string());
                    pairs.extend(targets.get(&named).map(|target| (values, *target)));
                }
            }
        }
        let attributes = target
            .layout
            .members
            .iter()
            .map(|it| Some(it.terraform_name.clone()));
        let holds = |attribute: &Option<String>| {
            pairs.iter().all(|(values, target)| {
                values.contains(match attribute {
                    None => &target["metadata"]["annotations"]["crossplane.io/external-name"],
                    Some(name) => &target["status"]["atProvider"][names::field(name)],
                })
            })
        };
        [None]
            .into_iter()
            .chain(attributes)
            .filter(|it| !pairs.is_empty() && holds(it))
            .collect()
    }
}

fn items(json: &Json) -> &[Json] {
    match json {
        Json::Null => &[],
        Json::Array(items) => items,
        single => std::slice::from_ref(single),
    }
}

fn objects_at<'a>(root: &'a Json, path: &[String]) -> Vec<&'a Json> {
    path.iter().fold(vec![root], |objects, name| {
        objects
            .into_iter()
            .flat_map(|object| items(&object[name]))
            .collect()
    })
}
