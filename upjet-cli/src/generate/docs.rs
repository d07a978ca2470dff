//! `upjet generate docs`. The tables are made from the CRDs, so they say what a cluster serves.

use upjet::{Json, Result};
use upjet_core::{Kind, Mode, Naming};

use super::{
    examples::Examples,
    files::{self, Arguments},
};

pub(super) async fn run(arguments: Arguments) -> Result<()> {
    let provider = arguments.config.resolve().await?;
    let plugin = provider.unconfigured().await?;
    let examples = Examples {
        catalog: provider.catalog(),
        namespace: arguments.into.as_deref(),
        plugin: plugin.as_deref(),
    };
    let mut pages = vec![(
        "README.md".into(),
        index(&examples, arguments.out.is_some())?,
    )];
    for kind in examples.kinds() {
        pages.push((files::path_of(kind, "md"), page(&examples, kind).await?));
    }
    provider.shutdown().await;
    arguments.deliver(&pages, "\n")
}

fn index(examples: &Examples, has_links: bool) -> Result<String> {
    let catalog = examples.catalog;
    let mut text = format!(
        "# {}\n\n| Kind | Group | Terraform type |\n|---|---|---|\n",
        catalog.name
    );
    for kind in examples.kinds() {
        let name = if has_links {
            format!("[{}]({})", kind.name, files::path_of(kind, "md"))
        } else {
            kind.name.clone()
        };
        let group = catalog.group(kind, examples.scope());
        text += &format!("| {name} | {group} | {} |\n", terraform_type(kind));
    }
    text += &format!(
        "\n## Provider config\n\n{}",
        fenced(&examples.provider_config()?)
    );
    let arguments = catalog
        .config
        .mapping
        .schema
        .fields
        .iter()
        .map(|(name, field)| {
            let required = if field.required { "Required. " } else { "" };
            format!(
                "| {} | {required}{} |\n",
                escaped(name),
                escaped(&field.description)
            )
        });
    let rows: String = arguments.collect();
    if !rows.is_empty() {
        text += &format!("\n| Argument of the provider block | Description |\n|---|---|\n{rows}");
    }
    Ok(text)
}

async fn page(examples: &Examples<'_>, kind: &Kind) -> Result<String> {
    let crd = upjet_crd::managed_crd(examples.catalog, kind, examples.scope())?;
    let mut versions = crd["spec"]["versions"].as_array().into_iter().flatten();
    let version = versions
        .find(|it| it["name"] == *kind.version)
        .unwrap_or(&Json::Null);
    let root = &version["schema"]["openAPIV3Schema"]["properties"];

    let group = examples.catalog.group(kind, examples.scope());
    let mut text = format!("# {}\n\n", kind.name);
    let block = kind.schema.block();
    let about = format!(
        "{} {}",
        if block.deprecated { "Deprecated." } else { "" },
        block.description
    );
    if !about.trim().is_empty() {
        text += &format!("{}\n\n", escaped(&about));
    }
    text += &format!(
        "- API version: {group}/{}\n- Terraform type: {}\n",
        kind.version,
        terraform_type(kind)
    );
    if kind.mode == Mode::Resource {
        let origin = match kind.settings.external_name.naming() {
            Naming::Chosen => "you choose it; by default it is the object's name",
            Naming::Derived => "it follows from the arguments",
            Naming::Assigned => "the provider assigns it",
        };
        text += &format!("- External name: {origin}\n");
    }
    text += &format!("\n## Example\n\n{}", fenced(&examples.of(kind).await?));

    let arguments = &root["spec"]["properties"]["forProvider"];
    let outputs = &root["status"]["properties"]["atProvider"];
    for (title, schema, known) in [
        ("spec.forProvider", arguments, &Json::Null),
        (
            "status.atProvider, besides the arguments",
            outputs,
            arguments,
        ),
    ] {
        let mut table = String::new();
        rows(schema, known, "", &mut table);
        if !table.is_empty() {
            text +=
                &format!("\n## {title}\n\n| Field | Type | Description |\n|---|---|---|\n{table}");
        }
    }
    Ok(text)
}

fn terraform_type(kind: &Kind) -> String {
    let mode = if kind.mode == Mode::DataSource {
        " (data source)"
    } else {
        ""
    };
    format!("{}{mode}", escaped(kind.type_name()))
}

/// A row for each field at any depth in the object `schema`, unless `known` has it too.
fn rows(schema: &Json, known: &Json, prefix: &str, table: &mut String) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let (inner, steps) = item_of(field);
        let known = item_of(&known["properties"][name]).0;
        let own_type = pointer_type(inner);
        if known.is_null() {
            let plain = inner["type"].as_str().unwrap_or("any");
            let container = steps.replace("[]", "list of ").replace(".*", "map of ");
            let description = escaped(field["description"].as_str().unwrap_or_default());
            let path = escaped(&format!("{prefix}{name}"));
            *table += &format!(
                "| {path} | {container}{} | {description} |\n",
                own_type.unwrap_or(plain)
            );
        }
        if own_type.is_none() {
            rows(inner, known, &format!("{prefix}{name}{steps}."), table);
        }
    }
}

/// The schema inside any lists and maps, and the steps to it.
fn item_of(mut schema: &Json) -> (&Json, String) {
    let mut steps = String::new();
    loop {
        let (inner, step) = match (&schema["items"], &schema["additionalProperties"]) {
            (items @ Json::Object(_), _) => (items, "[]"),
            (_, entries @ Json::Object(_)) => (entries, ".*"),
            _ => return (schema, steps),
        };
        schema = inner;
        steps += step;
    }
}

/// A name for the objects that all kinds have in common, whose fields would only be noise.
fn pointer_type(schema: &Json) -> Option<&'static str> {
    let fields = schema["properties"].as_object()?;
    let requires_name = schema["required"]
        .as_array()
        .is_some_and(|it| it.contains(&"name".into()));
    let has_only = |names: &[&str]| fields.keys().all(|name| names.contains(&name.as_str()));
    if fields.contains_key("matchControllerRef") {
        Some("selector")
    } else if requires_name
        && fields.contains_key("policy")
        && has_only(&["name", "namespace", "policy"])
    {
        Some("reference")
    } else if requires_name && fields.contains_key("key") && has_only(&["name", "namespace", "key"])
    {
        Some("key of a Secret")
    } else {
        None
    }
}

/// `text` on one line, as Markdown that shows it as it is. Pairs of backticks stay code.
fn escaped(text: &str) -> String {
    let line = Vec::from_iter(text.split_whitespace()).join(" ");
    let parts: Vec<_> = line.split('`').collect();
    let has_code = parts.len() % 2 == 1 && !line.contains("``") && !line.contains('\\');
    let mut escaped = String::new();
    for (index, part) in parts.into_iter().enumerate() {
        if index > 0 {
            escaped += if has_code { "`" } else { "\\`" };
        }
        let signs = if has_code && index % 2 == 1 {
            "|"
        } else {
            "\\|*_[]<>&~#"
        };
        for character in part.chars() {
            if signs.contains(character) || (escaped.is_empty() && "-+=".contains(character)) {
                escaped.push('\\');
            }
            escaped.push(character);
        }
    }
    escaped
}

/// No line of the YAML that we write starts with a backtick, so none can end the block.
fn fenced(yaml: &str) -> String {
    format!("```yaml\n{yaml}```\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_description_can_neither_leave_its_cell_nor_become_markup() {
        for (text, markdown) in [
            ("a | b\n<img src=x>", r"a \| b \<img src=x\>"),
            ("use `a_b|c` [here](x)", r"use `a_b\|c` \[here\](x)"),
            ("- one ` tick <b>", r"\- one \` tick \<b\>"),
        ] {
            assert_eq!(escaped(text), markdown);
        }
    }
}
