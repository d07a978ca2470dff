//! What the `config` folder says about each resource type.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    evaluate::{Effect, Evaluator, Scope, Term},
    external_names::Constructor,
    packages::Names,
    syntax::Code,
};
use crate::takeover::report::Topic;

#[derive(Default)]
pub(super) struct Configurations {
    /// By Terraform type.
    pub types: BTreeMap<String, Configuration>,
    /// Upjet's own default, unless the provider has options for all types that may change it.
    pub default_name: Option<Constructor>,
}

#[derive(Default)]
pub(super) struct Configuration {
    /// `None` if nothing names one.
    pub external_name: Option<Constructor>,
    /// The hand-written parts that a `provider.yaml` cannot hold.
    pub hand_written: BTreeSet<Topic>,
    /// Each field that only stands for an argument, with that argument.
    pub aliases: BTreeMap<String, String>,
}

pub(super) fn read<'a>(names: &'a Names<'a>) -> Configurations {
    let mut configurations = Configurations::default();
    let files = || names.module.files_below("config");
    let has = |word| files().any(|(_, file)| file.text().contains(word));
    if has("NewProvider") && !has("WithDefaultResourceOptions") {
        configurations.default_name = Some(Constructor::of(&Term::Foreign("NameAsIdentifier")));
    }
    for (package, file) in files() {
        for table in file.declarations("var_spec") {
            let name = table.text_of("name");
            // Providers keep tables of names that they have not put to use.
            let mentions = || {
                files()
                    .flat_map(|(_, it)| it.text().lines())
                    .filter(|it| mentions(it, name))
            };
            if let Some(entries) = name_table(table).filter(|_| mentions().count() > 1) {
                read_name_table(names, package, entries, &mut configurations);
            }
        }
    }
    for (package, file) in files().filter(|(_, it)| it.text().contains("AddResourceConfigurator")) {
        for function in file.declarations("function_declaration") {
            let mut evaluator = Evaluator::new(names);
            evaluator.call(&Term::Function(function, Scope::of(package).into()), &[]);
            for effect in evaluator.effects {
                read_configurator(names, &effect.value, &mut configurations);
            }
        }
    }
    configurations
}

fn mentions(line: &str, name: &str) -> bool {
    let mut words = line.split(|c: char| !c.is_alphanumeric() && c != '_');
    line.contains(name) && !line.trim_start().starts_with("//") && words.any(|word| word == name)
}

/// The entries of a `map[string]config.ExternalName`.
fn name_table(variable: Code<'_>) -> Option<Vec<Code<'_>>> {
    let literal = *variable.field("value")?.children().first()?;
    let r#type = literal.text_of("type");
    let is_table = r#type.starts_with("map[string]") && r#type.ends_with("ExternalName");
    Some(literal.field("body").filter(|_| is_table)?.children())
}

fn read_name_table<'a>(
    names: &'a Names<'a>,
    package: &'a str,
    entries: Vec<Code<'a>>,
    configurations: &mut Configurations,
) {
    for entry in entries {
        let mut evaluator = Evaluator::new(names);
        let parts = entry.children().into_iter();
        let parts: Vec<_> = parts
            .map(|it| evaluator.expression(it, &Scope::of(package)))
            .collect();
        let [Term::Text(type_name), value] = &parts[..] else {
            continue;
        };
        let constructor = Constructor::of(value);
        let known = &mut configurations
            .types
            .entry(type_name.to_string())
            .or_default()
            .external_name;
        let is_disputed = known.as_ref().is_some_and(|known| *known != constructor);
        *known = Some(if is_disputed {
            Constructor::own()
        } else {
            constructor
        });
    }
}

fn read_configurator<'a>(
    names: &'a Names<'a>,
    call: &Term<'a>,
    configurations: &mut Configurations,
) {
    let Term::Call("AddResourceConfigurator", arguments) = call else {
        return;
    };
    let [types, configurator] = &arguments[..] else {
        return;
    };
    let mut evaluator = Evaluator::new(names);
    evaluator.call(configurator, &[]);
    for type_name in types.options().into_iter().filter_map(Term::text) {
        let configuration = configurations.types.entry(type_name.into()).or_default();
        for effect in &evaluator.effects {
            configuration.take_in(effect);
        }
    }
}

impl Configuration {
    fn take_in(&mut self, effect: &Effect) {
        let topic = match effect.target.field_names()[..] {
            [] => return self.aliases.extend(aliases(&effect.value)),
            ["ExternalName"] => return self.external_name = Some(Constructor::of(&effect.value)),
            ["ExternalName", field, ..] => {
                let earlier = self.external_name.take().unwrap_or_else(Constructor::own);
                return self.external_name = Some(earlier.altered(field));
            }
            ["Sensitive", "AdditionalConnectionDetailsFn"] => Topic::ConnectionDetails,
            ["TerraformCustomDiff"] => Topic::CustomDiff,
            // Aliases are carried over, and an injector is how Go makes them work.
            ["TerraformConfigurationInjector"] if !self.aliases.is_empty() => return,
            ["TerraformConfigurationInjector" | "InitializerFns"] => Topic::Injector,
            ["Conversions" | "TerraformConversions"] => Topic::Conversion,
            _ => return,
        };
        self.hand_written.insert(topic);
    }
}

/// The aliases that `call` declares. Upjet has no way of its own to give a reference several kinds
/// of target, so providers pass a helper one argument's name and, for each kind, a struct with the
/// `Name` of a field and its `Reference`.
fn aliases(call: &Term) -> Vec<(String, String)> {
    let Term::Call(_, arguments) = call else {
        return Vec::new();
    };
    let Some(original) = arguments.iter().find_map(Term::text) else {
        return Vec::new();
    };
    let alias = |argument: &Term| {
        let Term::Members(members) = argument else {
            return None;
        };
        let member = |name| {
            members
                .iter()
                .find(|(key, _)| matches!(key, Term::Foreign(it) if *it == name))
        };
        let name = member("Reference").and(member("Name"))?.1.text()?;
        (name != original).then(|| (name.to_owned(), original.to_owned()))
    };
    arguments.iter().filter_map(alias).collect()
}
