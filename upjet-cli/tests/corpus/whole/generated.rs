//! What a Go provider does, by its generated controllers and resolvers. `init` reads neither.

use std::{collections::BTreeMap, fs, path::Path};

use crate::Result;

/// A cluster-scoped kind.
pub(super) struct GoKind {
    pub group: String,
    pub name: String,
    pub type_name: String,
    /// By the [`normalize`]d path of the field.
    pub references: BTreeMap<String, GoReference>,
}

pub(super) struct GoReference {
    pub kind: String,
    /// Normalized; `None` is the external name.
    pub attribute: Option<String>,
}

/// A dotted path without indices, case and underscores.
pub(super) fn normalize(path: &str) -> String {
    let steps = path.split('.').map(|step| {
        let name = step.split('[').next().unwrap_or_default();
        name.replace('_', "").to_lowercase()
    });
    steps.collect::<Vec<_>>().join(".")
}

fn between<'a>(text: &'a str, start: &str, end: &[char]) -> Option<&'a str> {
    text.split_once(start)?.1.split(end).next()
}

pub(super) fn kinds(checkout: &Path) -> Result<Vec<GoKind>> {
    let mut kinds = Vec::new();
    for entry in walkdir::WalkDir::new(checkout.join("internal/controller/cluster")) {
        let entry = entry?;
        if entry.file_name() != "zz_controller.go" {
            continue;
        }
        let text = fs::read_to_string(entry.path())?;
        let parts = [
            between(&text, "/apis/cluster/", &['"']),
            between(&text, "Provider.Resources[\"", &['"']),
            between(&text, "managed.ControllerName(", &['_']).and_then(|it| it.split('.').nth(1)),
        ];
        let [Some(package), Some(type_name), Some(name)] = parts else {
            return Err(format!("{}: an unknown form", entry.path().display()).into());
        };
        let folder = checkout.join("apis/cluster").join(package);
        let resolvers = fs::read_to_string(folder.join("zz_generated.resolvers.go"));
        kinds.push(GoKind {
            group: package.split('/').next().unwrap_or_default().into(),
            name: name.into(),
            type_name: type_name.into(),
            references: references(&resolvers.unwrap_or_default(), name)?,
        });
    }
    Ok(kinds)
}

fn references(resolvers: &str, kind: &str) -> Result<BTreeMap<String, GoReference>> {
    let start = format!("{kind}) ResolveReferences");
    let mut methods = resolvers.split("func (mg *");
    let method = methods.find(|method| method.starts_with(&start));
    let mut references = BTreeMap::new();
    let mut before = "";
    for request in method.unwrap_or_default().split("ResolutionRequest{") {
        let current = between(request, "CurrentValue", &['\n']).unwrap_or_default();
        if let Some(field) = between(current, "mg.Spec.ForProvider.", &[')', ',']) {
            let looked_up = before.rsplit_once("GetManagedResource(");
            let kind = match between(request, "Managed: &", &['{']) {
                Some(named) => named.rsplit('.').next(),
                None => looked_up.and_then(|(_, arguments)| arguments.split('"').nth(5)),
            };
            let extractor = between(request, "Extract:", &['\n']).ok_or("no extractor")?;
            let reference = GoReference {
                kind: kind.ok_or("no target")?.into(),
                attribute: attribute(extractor.trim())?.map(normalize),
            };
            references.insert(normalize(field), reference);
        }
        before = request;
    }
    Ok(references)
}

/// The attribute that an extractor reads.
fn attribute(call: &str) -> Result<Option<&str>> {
    let function = call.split('(').next().and_then(|it| it.rsplit('.').next());
    Ok(Some(match function.unwrap_or_default() {
        "ExternalName" | "ExternalNameIfClusterActive" => return Ok(None),
        "ExtractParamPath" => between(call, "\"", &['"']).ok_or("no path")?,
        "ExtractResourceID" | "TerraformID" | "UUIDExtractor" => "id",
        "ExtractFolderID" | "ExtractProjectID" | "IntegrationIDPrefixed" => "id",
        "ARNExtractor" => "arn",
        "AuthenticationFlowAliasExtractor" | "IdentityProviderAliasExtractor" => "alias",
        "FunctionInvokeARN" => "invoke_arn",
        "InstanceGroupExtractor" => "instance_group",
        "NameExtractor" => "name",
        "SelfLinkExtractor" => "self_link",
        "ServiceAccountRoleIDExtractor" => "service_account_user_id",
        other => return Err(format!("{other} is an unknown extractor").into()),
    }))
}
