//! An example as a Terraform configuration, to see whether Terraform fares better with it.

use std::{collections::HashMap, fs, io::Write, os::unix::fs::OpenOptionsExt, path::Path};

use serde_json::{Value as Json, json};
use upjet_core::{Mode, Result, Value, json::to_plain};

use super::subject::Subject;

/// For the values that other resources got from their backend, the expressions that give them.
type Expressions = HashMap<String, String>;

/// Which of an object's specs a configuration has.
#[derive(Clone, Copy, PartialEq)]
enum Moment {
    /// The one that its resource was created with. What late initialization has added since came
    /// from the backend, and a create with that is another test.
    Created,
    /// The last one, if the object was edited.
    Edited,
}

/// Writes `main.tf.json` into a folder below `dir` that is named after the example. If the example
/// came as far as its edit, `edited.json` is what to put in that file's place next.
pub(super) async fn write(dir: &Path, example: &str, subjects: &[Subject]) -> Result<()> {
    let name = example.replace(|c: char| !c.is_alphanumeric() && c != '-', "_");
    let folder = dir.join(name.trim_start_matches('_'));
    fs::create_dir_all(&folder)?;
    let mut files = vec![("main.tf.json", Moment::Created)];
    if subjects.iter().any(|it| it.is_edited) {
        files.push(("edited.json", Moment::Edited));
    }
    for (name, moment) in files {
        let file = configuration(example, subjects, moment).await?;
        let mut options = fs::File::options();
        let options = options.write(true).create(true).truncate(true).mode(0o600);
        writeln!(options.open(folder.join(name))?, "{file:#}")?;
    }
    Ok(())
}

async fn configuration(example: &str, subjects: &[Subject], moment: Moment) -> Result<Json> {
    let mut file = json!({"//": example});
    let mut expressions = Expressions::new();
    let mut in_order: Vec<_> = subjects.iter().enumerate().collect();
    in_order.sort_by_key(|(_, it)| it.round.unwrap_or(usize::MAX));
    let mut earlier: Vec<(Option<usize>, String)> = Vec::new();
    for (index, subject) in in_order {
        let (desired, found) = {
            let notes = subject.notes.lock();
            let wants_last = moment == Moment::Edited && subject.is_edited;
            let created_with = notes.created_with.as_ref().filter(|_| !wants_last);
            let desired = created_with.or(notes.desired.as_ref());
            (desired.cloned(), notes.found.clone())
        };
        let Some(desired) = desired else {
            continue;
        };
        let kind = subject.kind();
        let mut config = upjet_nofork::configuration(kind, &desired).await?;
        kind.schema.block().complete(&mut config);
        let set = config
            .entries()
            .into_iter()
            .flatten()
            .filter(|(_, it)| !it.is_null());
        let set = set.map(|(name, value)| (name.clone(), quote(to_plain(value), &expressions)));
        let mut body = Json::Object(set.collect());
        let needs = earlier
            .iter()
            .filter(|(round, _)| round.is_some() && *round != subject.round);
        body["depends_on"] = needs.map(|(_, address)| address.as_str()).collect();
        body["//"] = subject.id().to_string().into();

        let (section, prefix) = match kind.mode {
            Mode::DataSource => ("data", "data."),
            _ => ("resource", ""),
        };
        let name = format!("object_{index}");
        let address = format!("{prefix}{}.{name}", kind.type_name());
        file[section][kind.type_name()][name] = body;
        if let (Some((_, state)), Some(_)) = (found, subject.round) {
            add_outputs(&mut expressions, &address, &config, &state);
        }
        earlier.push((subject.round, address));
    }
    Ok(file)
}

/// Short values such as `default` are equal by chance.
const MIN_OUTPUT_LENGTH: usize = 8;

fn add_outputs(expressions: &mut Expressions, address: &str, config: &Value, state: &Value) {
    let names = state
        .entries()
        .into_iter()
        .flatten()
        .map(|(name, _)| name.as_str());
    let given: Vec<_> = config.children().filter_map(Value::as_str).collect();
    for name in ["id", "arn"].into_iter().chain(names) {
        let is_identifier = ["id", "identifier", "arn", "accessor"]
            .iter()
            .any(|end| name.ends_with(end));
        if let Some(text) = state.get(name).as_str()
            && !given.contains(&text)
            && (name == "id"
                || (is_identifier && text.len() >= MIN_OUTPUT_LENGTH)
                || text.len() > 40)
        {
            expressions
                .entry(text.to_owned())
                .or_insert_with(|| format!("${{{address}.{name}}}"));
        }
    }
}

/// `json` with each string as a template that gives that string, or the output that it came from.
fn quote(json: Json, expressions: &Expressions) -> Json {
    let literal = |text: &str| text.replace("${", "$${").replace("%{", "%%{");
    match json {
        Json::String(text) => expressions
            .get(&text)
            .cloned()
            .unwrap_or_else(|| literal(&text))
            .into(),
        Json::Array(items) => items.into_iter().map(|it| quote(it, expressions)).collect(),
        Json::Object(members) => {
            let members = members.into_iter();
            members
                .map(|(name, it)| (literal(&name), quote(it, expressions)))
                .collect()
        }
        other => other,
    }
}
