//! What OpenTofu is given for a failure, and which failures it can be given together.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value as Json, json};
use upjet::testing::{ExampleReport, Step};

use crate::Result;

/// What `upjet test --terraform` wrote for one example.
pub(super) struct Configuration {
    pub created: Json,
    pub edited: Option<Json>,
}

/// How a resource has failed, as far as that bears on how it is tried.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Symptom {
    /// It has crashed our plugin, and would take a whole batch with it.
    Crash,
    /// A read found it when only the resources that it needs had been made.
    FoundUnmade,
    Other,
}

/// One resource that failed, with those beside it.
#[derive(Clone)]
pub(super) struct Case {
    /// Their bodies, by address.
    pub resources: BTreeMap<String, Json>,
    pub suspect: String,
    /// The suspect's body after its edit, if that is the step which failed.
    pub edited: Option<Json>,
    pub step: Step,
    pub symptom: Symptom,
    /// How long its example has waited for the provider.
    seconds: f64,
}

/// Cases by their fault.
pub(super) type Cases = BTreeMap<String, Case>;

impl Case {
    /// The case of `object` in the `configuration` of its example.
    pub(super) fn of(
        configuration: &Configuration,
        example: &ExampleReport,
        object: &str,
        step: Step,
        symptom: Symptom,
    ) -> Option<Self> {
        let mut resources = BTreeMap::new();
        // That one is the example provider's own, and would have the whole batch refused.
        let types = configuration.created["resource"].as_object()?.iter();
        for (type_name, named) in types.filter(|(name, _)| *name != "aws_eks_cluster_auth") {
            for (name, body) in named.as_object()? {
                resources.insert(format!("{type_name}.{name}"), body.clone());
            }
        }
        let suspect = resources
            .iter()
            .find(|(_, body)| body["//"] == object)?
            .0
            .clone();
        let is_ready = |body: &Json| {
            let mut objects = example.objects.iter().filter(|it| body["//"] == it.object);
            objects.any(|it| it.passed.contains(&Step::Create))
        };
        // One that has failed too holds nothing up, but may be the cause if it was half made.
        let is_refused = |body: &Json| {
            let mut own = example
                .failures()
                .filter(|(_, it)| it.object.as_deref() == body["//"].as_str());
            own.any(|(_, it)| it.message.starts_with("observe failed: spec."))
        };
        resources.retain(|address, body| *address == suspect || !is_refused(body));
        let ready = resources.iter().filter(|(_, body)| is_ready(body));
        let kept: Vec<Json> = ready.map(|(address, _)| json!(address)).collect();
        for needs in resources
            .values_mut()
            .filter_map(|it| it["depends_on"].as_array_mut())
        {
            needs.retain(|it| kept.contains(it));
        }
        let (type_name, name) = suspect.split_once('.')?;
        let edited = configuration.edited.as_ref().filter(|_| step == Step::Edit);
        let edited = edited.map(|file| {
            let mut body = file["resource"][type_name][name].clone();
            body["depends_on"] = resources[&suspect]["depends_on"].clone();
            body
        });
        Some(Self {
            resources,
            suspect,
            edited,
            step,
            symptom,
            seconds: example.provider_seconds,
        })
    }

    pub(super) fn size(&self) -> usize {
        self.resources.len()
    }

    /// The same with addresses that no case of another `number` has.
    pub(super) fn numbered(self, number: usize) -> Result<Self> {
        let rename = |text: &str| text.replace(".object_", &format!(".case_{number}_"));
        Ok(Self {
            resources: serde_json::from_str(&rename(&json!(self.resources).to_string()))?,
            suspect: rename(&self.suspect),
            edited: serde_json::from_str(&rename(&json!(self.edited).to_string()))?,
            ..self
        })
    }

    /// The names that only one resource of a type can have.
    fn names(&self) -> BTreeSet<String> {
        let endings = [
            "name",
            "path",
            "identifier",
            "_id",
            "realm",
            "bucket",
            "domain",
        ];
        let mut names = BTreeSet::new();
        for (address, body) in &self.resources {
            let type_name = address.split('.').next().unwrap_or_default();
            let fields = body.as_object().into_iter().flatten();
            let named = fields.filter(|(field, _)| endings.iter().any(|it| field.ends_with(it)));
            let literals =
                named.filter_map(|(_, it)| it.as_str().filter(|it| !it.starts_with("${")));
            names.extend(literals.map(|name| format!("{type_name} {name}")));
        }
        // Some types can have only one resource in an account.
        names.extend(self.suspect.split('.').next().map(str::to_owned));
        names
    }
}

/// Divides `cases` into batches of at most `size`, so that no two in a batch use one name.
pub(super) fn batches(cases: Cases, size: usize) -> Vec<Cases> {
    let mut batches: Vec<(BTreeSet<String>, Cases)> = Vec::new();
    let (crashing, cases): (Cases, Cases) = cases
        .into_iter()
        .partition(|(_, it)| it.symptom == Symptom::Crash);
    // A batch is as slow as its slowest case, so the slow ones go together, and first.
    let mut cases = Vec::from_iter(cases);
    cases.sort_by(|(_, one), (_, other)| other.seconds.total_cmp(&one.seconds));
    for (fault, case) in cases {
        let names = case.names();
        let fits =
            |(taken, cases): &(BTreeSet<_>, Cases)| cases.len() < size && taken.is_disjoint(&names);
        let position = batches.iter().position(fits).unwrap_or_else(|| {
            batches.push(Default::default());
            batches.len() - 1
        });
        batches[position].0.extend(names);
        batches[position].1.insert(fault, case);
    }
    let alone = crashing.into_iter().map(|case| Cases::from([case]));
    batches
        .into_iter()
        .map(|(_, cases)| cases)
        .chain(alone)
        .collect()
}
