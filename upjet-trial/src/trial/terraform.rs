//! An example as a Terraform configuration, to see whether Terraform fares better with it.

use std::{collections::HashMap, fs, io::Write, os::unix::fs::OpenOptionsExt, path::Path};

use serde_json::{Value as Json, json};
use upjet_core::{Mode, Result, Value, json::to_plain};

use super::subject::Subject;

/// For the values that other resources got from their backend, the expressions that give them.
#[derive(Default)]
struct Expressions {
    /// What a resource had as soon as it was made.
    at_first: HashMap<String, String>,
    /// What it had in the end. That may have come from a resource that was made after it, as an
    /// authority's certificate does.
    at_last: HashMap<String, String>,
}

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
    let mut expressions = Expressions::default();
    let mut in_order: Vec<_> = subjects.iter().enumerate().collect();
    in_order.sort_by_key(|(_, it)| it.round.unwrap_or(usize::MAX));
    let mut earlier: Vec<(Option<usize>, String)> = Vec::new();
    for (index, subject) in in_order {
        let (desired, states) = {
            let notes = subject.notes.lock();
            let wants_last = moment == Moment::Edited && subject.is_edited;
            let created_with = notes.created_with.as_ref().filter(|_| !wants_last);
            let desired = created_with.or(notes.desired.as_ref());
            let last_state = notes.found.as_ref().map(|(_, state)| state.clone());
            (desired.cloned(), notes.first_state.clone().zip(last_state))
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
        if let (Some((first, last)), Some(_)) = (states, subject.round) {
            expressions.add(&address, &config, &first, &last);
        }
        earlier.push((subject.round, address));
    }
    Ok(file)
}

/// Short values such as `default` are equal by chance.
const MIN_OUTPUT_LENGTH: usize = 8;

impl Expressions {
    /// Adds the outputs of the resource at `address`, from its `first` state and its `last`.
    fn add(&mut self, address: &str, config: &Value, first: &Value, last: &Value) {
        add_outputs(&mut self.at_first, address, config, first);
        add_outputs(&mut self.at_last, address, config, last);
    }

    fn get(&self, text: &str) -> Option<&String> {
        self.at_first.get(text).or(self.at_last.get(text))
    }
}

fn add_outputs(
    expressions: &mut HashMap<String, String>,
    address: &str,
    config: &Value,
    state: &Value,
) {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_comes_from_the_resource_that_had_it_first() {
        let state = |id: &str, arn: &str| Value::object([("id", id.into()), ("arn", arn.into())]);
        let mut expressions = Expressions::default();
        let issued = state("certificate", "issued-arn");
        for (address, first, last) in [
            ("authority", &state("ca", ""), &state("ca", "issued-arn")),
            ("certificate", &issued, &issued),
            ("slow", &state("slow", ""), &state("slow", "a-late-arn")),
        ] {
            expressions.add(address, &Value::Null, first, last);
        }
        assert_eq!(
            quote(json!(["issued-arn", "a-late-arn"]), &expressions),
            json!(["${certificate.arn}", "${slow.arn}"])
        );
    }
}
