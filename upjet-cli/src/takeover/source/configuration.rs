//! What the `config` folder says about each resource type.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    evaluate::{Effect, Evaluator, Scope, Term},
    external_names::Constructor,
    packages::Names,
    syntax::Code,
};
use crate::takeover::report::{Note, Topic};

#[derive(Default)]
pub(super) struct Configurations {
    /// By Terraform type.
    pub types: BTreeMap<String, Configuration>,
    /// Upjet's own default, unless the provider has options for all types that may change it.
    pub default_name: Option<Constructor>,
    /// Code that cannot be tied to its types has a say in external names.
    pub any_name_may_differ: bool,
    /// What else such code does.
    pub notes: Vec<Note>,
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
    let functions_in_files_with = |word| {
        let files = files().filter(move |(_, file)| file.text().contains(word));
        files.flat_map(|(package, file)| {
            let functions = file.declarations("function_declaration");
            functions.map(move |code| (code, Term::Function(code, Scope::of(package).into())))
        })
    };
    let mut calls = Vec::new();
    for (_, function) in functions_in_files_with("AddResourceConfigurator") {
        let mut evaluator = Evaluator::new(names);
        evaluator.call(&function, &[]);
        calls.extend(evaluator.effects.into_iter().map(|effect| effect.value));
    }
    read_configurators(names, &calls, &mut configurations);
    for (code, function) in functions_in_files_with("ResourceOption") {
        if code.text_of("result").ends_with("ResourceOption") {
            let mut evaluator = Evaluator::new(names);
            for option in evaluator.call(&function, &[]).options() {
                evaluator.call(option, &[]);
            }
            configurations.any_name_may_differ |= evaluator.effects.iter().any(overrides_names);
        }
    }
    configurations
}

/// Whether an option for all types does more to their names than to look them up in a table, or to
/// give them all the same standard one to start from.
fn overrides_names(effect: &Effect) -> bool {
    let is_looked_up = |value: &&Term| matches!(value, Term::Index(..));
    match effect.target.field_names()[..] {
        ["ExternalName"] if effect.value.options().iter().all(is_looked_up) => false,
        ["ExternalName"] => effect.is_conditional || Constructor::of(&effect.value).is_own(),
        ["ExternalName", field, ..] => Constructor::default().altered(field).is_own(),
        _ => false,
    }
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

fn read_configurators<'a>(
    names: &'a Names<'a>,
    calls: &[Term<'a>],
    configurations: &mut Configurations,
) {
    // A helper's types are not known in its own body, but may be where it is called.
    let (mut tied, mut loose) = (BTreeSet::new(), BTreeMap::new());
    for call in calls {
        let Term::Call("AddResourceConfigurator", arguments) = call else {
            continue;
        };
        let [types, configurator @ Term::Function(code, scope)] = &arguments[..] else {
            continue;
        };
        let mut evaluator = Evaluator::new(names);
        evaluator.call(configurator, &[]);
        let identity = (scope.package, code.text());
        for option in types.options() {
            let configuration = if let Some(type_name) = option.text() {
                tied.insert(identity);
                configurations.types.entry(type_name.into()).or_default()
            } else {
                loose.entry(identity).or_default()
            };
            for effect in &evaluator.effects {
                configuration.take_in(effect);
            }
        }
    }
    loose.retain(|identity, _| !tied.contains(identity));
    for ((package, _), configuration) in loose {
        configurations.any_name_may_differ |= configuration.external_name.is_some();
        for topic in configuration.hand_written {
            let what = Note::of(topic).text;
            let text = format!("{package}: a configurator whose types are not known has {what}");
            configurations
                .notes
                .push(Note::new(Topic::Unreadable, text));
        }
    }
}

impl Configuration {
    fn take_in(&mut self, effect: &Effect) {
        let topic = match effect.target.field_names()[..] {
            [] => return self.aliases.extend(aliases(&effect.value)),
            ["ExternalName"] if effect.is_conditional => {
                return self.external_name = Some(Constructor::own());
            }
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
