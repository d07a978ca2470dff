//! How the provider's setup function fills the provider block from a provider config.

use std::collections::BTreeMap;

use upjet_core::{ArgumentSource, ConfigMapping};

use super::{
    evaluate::{Effect, Evaluator, Scope, Term},
    packages::Names,
    types::Package,
};

const SPEC: &str = "ProviderConfigSpec";

struct Reader<'a> {
    /// The packages that define a provider config.
    packages: Vec<Package<'a>>,
    arguments: BTreeMap<String, ArgumentSource>,
}

/// Adds to `mapping` each argument whose origin the setup function shows.
pub(super) fn read<'a>(names: &'a Names<'a>, mapping: &mut ConfigMapping) {
    let module = names.module;
    let configs = module
        .files_below("apis")
        .filter(|(_, file)| file.text().contains(SPEC));
    let mut reader = Reader {
        packages: configs
            .map(|(folder, _)| Package::new(folder, module.files_in(folder).iter()))
            .collect(),
        arguments: BTreeMap::new(),
    };
    for (package, file) in module.files_below("internal/clients") {
        let functions = file.declarations("function_declaration");
        for builder in functions.filter(|it| it.text_of("result").ends_with("SetupFn")) {
            let mut evaluator = Evaluator::new(names);
            let setup = evaluator.call(&Term::Function(builder, Scope::of(package).into()), &[]);
            evaluator.call(&setup, &[]);
            evaluator
                .effects
                .iter()
                .for_each(|effect| reader.take_in(effect));
        }
    }
    reader
        .arguments
        .retain(|name, _| mapping.argument(name).is_some());
    mapping.arguments.extend(reader.arguments);
}

impl Reader<'_> {
    fn take_in(&mut self, effect: &Effect) {
        let (block, name) = match &effect.target {
            Term::Index(block, name) => (&**block, name.text()),
            block => (block, Some("")),
        };
        let source = match &effect.case[..] {
            [] => None,
            [Term::Text(name)] => Some(&**name),
            [Term::Foreign(constant)] => Some(constant.trim_start_matches("CredentialsSource")),
            _ => return,
        };
        if let (Some(&"Configuration"), Some(name)) = (block.field_names().last(), name) {
            self.assign(name, &effect.value, source);
        }
    }

    fn assign(&mut self, name: &str, value: &Term, source: Option<&str>) {
        match value {
            Term::List(items) if items.len() == 1 => self.assign(name, &items[0], source),
            Term::Members(members) => {
                for (key, member) in members.iter() {
                    if let Some(key) = key.text() {
                        self.assign(
                            format!("{name}.{key}").trim_start_matches('.'),
                            member,
                            source,
                        );
                    }
                }
            }
            _ => {
                if let Some(mut origin) = self.origin(value) {
                    origin.when_source = source.map(Into::into);
                    self.arguments.entry(name.into()).or_insert(origin);
                }
            }
        }
    }

    fn origin(&self, value: &Term) -> Option<ArgumentSource> {
        let mut origin = ArgumentSource::default();
        let first_text = |given: &[Term]| Some(given.first()?.text()?.to_owned());
        match value {
            Term::Either(default, given) => {
                origin = self.origin(given)?;
                origin.default = Some(default.text()?.into());
            }
            Term::Call("ReadFile", given) => origin.file = Some(first_text(given)?.into()),
            Term::Call("Getenv", given) => origin.env = Some(first_text(given)?),
            Term::Call("CommonCredentialExtractor", _) => origin.credentials = true,
            Term::Field(..) => {
                let names = value.field_names();
                let mut endings = (0..names.len()).map(|start| &names[start..]);
                let in_spec = |names| {
                    self.packages
                        .iter()
                        .find_map(|it| it.manifest_path(SPEC, names))
                };
                origin.field = Some(endings.find_map(in_spec)?);
            }
            _ => return None,
        }
        Some(origin)
    }
}
