//! Whose fault a failure is.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use upjet::testing::{ExampleReport, Failure, Report, Step, Verdict};

use super::{
    Ground, Site,
    tofu::{self, Case, Cases, Configuration, Stage, Symptom, Trouble},
};
use crate::Result;

const BATCHES_AT_ONCE: usize = 8;

/// From the least grave for us to the gravest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub(super) enum Blame {
    /// It is incomplete, or its CRD or the plugin's validation refuses it.
    Example,
    /// OpenTofu fails too, by an answer of the server or the emulator, or the emulator says itself
    /// that it cannot do the call.
    Backend,
    /// OpenTofu fails too, because the plugin crashes, or cannot import or delete the type.
    Plugin,
    /// OpenTofu did not get as far as the resource.
    Unknown,
    Ours,
}

#[derive(Deserialize, Serialize)]
pub(super) struct Judged {
    pub blame: Blame,
    /// What we and OpenTofu said, on one line.
    pub account: String,
}

/// An object's first failure. Later ones follow from it.
struct Charge<'a> {
    example: &'a ExampleReport,
    step: Step,
    failure: &'a Failure,
}

/// The failures of each example in `report`, whose configurations are below `dir`.
pub(super) async fn judge(
    ground: &Ground,
    start: &impl AsyncFn() -> Result<Site>,
    report: &Report,
    dir: &Path,
) -> Result<BTreeMap<String, Vec<Judged>>> {
    let configurations = configurations(&dir.join("terraform"))?;
    let charges: Vec<_> = report.examples.iter().flat_map(charges).collect();
    // Many examples have one resource in common, so each fault is tried once, where it is smallest.
    let mut cases = BTreeMap::<String, Case>::new();
    for charge in charges
        .iter()
        .filter(|it| !it.is_the_examples() && !it.is_admitted())
    {
        let object = charge.failure.object.as_deref().unwrap_or_default();
        let configuration = configurations.get(&charge.example.name);
        if let Some(case) = configuration
            .and_then(|it| Case::of(it, charge.example, object, charge.step, charge.symptom()))
            && cases
                .get(&charge.fault())
                .is_none_or(|other| case.size() < other.size())
        {
            cases.insert(charge.fault(), case);
        }
    }

    let shared = if ground.is_slow_to_start && !cases.is_empty() {
        Some(start().await?)
    } else {
        None
    };
    let try_batch = async |batch: Cases| {
        let troubles = match &shared {
            Some(site) => tofu::try_out(ground, site, batch.clone()).await?,
            None => tofu::try_out(ground, &start().await?, batch.clone()).await?,
        };
        Result::Ok((batch, troubles))
    };
    let at_once = if shared.is_some() { 1 } else { BATCHES_AT_ONCE };
    let mut troubles = BTreeMap::new();
    let mut batches = tofu::batches(cases);
    while !batches.is_empty() {
        let tried = stream::iter(std::mem::take(&mut batches)).map(&try_batch);
        let tried: Vec<_> = tried.buffer_unordered(at_once).try_collect().await?;
        for (batch, found) in tried {
            // A crash fails all that run beside its cause, so those are tried again in halves.
            let is_shared = batch.len() > 1;
            let was_hit = |fault: &String| {
                found
                    .get(fault)
                    .is_some_and(|all| all.iter().any(Trouble::is_crash))
            };
            let hit: Vec<_> = batch
                .into_iter()
                .filter(|(fault, _)| is_shared && was_hit(fault))
                .collect();
            let halves = hit.chunks(hit.len().div_ceil(2).max(1));
            batches.extend(halves.map(|half| Cases::from_iter(half.iter().cloned())));
            troubles.extend(found);
        }
    }

    let mut judged = BTreeMap::from_iter(
        report
            .examples
            .iter()
            .map(|it| (it.name.clone(), Vec::new())),
    );
    for example in report
        .examples
        .iter()
        .filter(|it| it.verdict == Verdict::Interrupted)
    {
        let verdict = Judged {
            blame: Blame::Unknown,
            account: "it did not run to its end".into(),
        };
        judged.insert(example.name.clone(), vec![verdict]);
    }
    for charge in &charges {
        let verdict = charge.verdict(troubles.get(&charge.fault()).map(Vec::as_slice));
        judged
            .entry(charge.example.name.clone())
            .or_default()
            .push(verdict);
    }
    Ok(judged)
}

fn configurations(dir: &Path) -> Result<BTreeMap<String, Configuration>> {
    let read = |file: PathBuf| Result::<Json>::Ok(serde_json::from_slice(&fs::read(file)?)?);
    let mut found = BTreeMap::new();
    for folder in fs::read_dir(dir).into_iter().flatten() {
        let folder = folder?.path();
        let created = read(folder.join("main.tf.json"))?;
        let edited = Some(folder.join("edited.json")).filter(|it| it.exists());
        let edited = edited.map(read).transpose()?;
        let example = created["//"].as_str().unwrap_or_default().to_owned();
        found.insert(example, Configuration { created, edited });
    }
    Ok(found)
}

fn charges(example: &ExampleReport) -> Vec<Charge<'_>> {
    let mut first = BTreeMap::new();
    for (step, failure) in example.failures() {
        first.entry(&failure.object).or_insert(Charge {
            example,
            step,
            failure,
        });
    }
    first.into_values().collect()
}

impl Charge<'_> {
    /// Whether it never reached the provider, for a lack or a mistake of the example's own.
    fn is_the_examples(&self) -> bool {
        let message = &self.failure.message;
        let signs = [
            "cannot apply it: ",
            "no resources matched selector",
            "cannot get referenced ",
            "has no counterpart in",
            "connect failed: spec.",
            " has no value",
        ];
        let is_of_cluster =
            self.failure.advice.contains("check the cluster") || message.contains("404 page");
        !is_of_cluster
            && (self.step == Step::Load || signs.iter().any(|sign| message.contains(sign)))
    }

    fn is_admitted(&self) -> bool {
        // A path that it has no route for gets a page of HTML.
        let signs = [
            "EmulatorError: moto",
            "StatusCode: 404, RequestID: , deserialization failed",
        ];
        signs.iter().any(|sign| self.failure.message.contains(sign))
    }

    fn is_crash(&self) -> bool {
        self.failure.message.contains("plugin panicked")
    }

    fn symptom(&self) -> Symptom {
        if self.is_crash() {
            Symptom::Crash
        } else if self.step == Step::Create && self.failure.message.contains("exists already, and")
        {
            Symptom::FoundUnmade
        } else {
            Symptom::Other
        }
    }

    /// The same for all objects of a kind that fail in one way.
    fn fault(&self) -> String {
        let object = self.failure.object.as_deref().unwrap_or_default();
        let is_fixed = |word: &&str| word.chars().all(|c| c.is_alphabetic() || ".:,".contains(c));
        let words = self.failure.message.split_whitespace().filter(is_fixed);
        let kind = object.split(' ').next().unwrap_or_default();
        format!(
            "{kind} {} {}",
            self.step,
            Vec::from_iter(words.take(24)).join(" ")
        )
    }

    /// The stages in which OpenTofu does what the failed step does.
    fn counterparts(&self) -> &'static [Stage] {
        use Stage::{Absence, Apply, Destroy, Drift, Edit, Import, Plan, Validate};
        match self.step {
            // A plan that differs explains no wait.
            Step::Create if self.failure.message.starts_with("it is not done after") => {
                &[Validate, Apply]
            }
            // We read before we create, and Terraform reads what is not there only after a destroy.
            Step::Create if self.failure.message.starts_with("observe failed") => {
                &[Validate, Apply, Plan, Absence]
            }
            _ if self.symptom() == Symptom::FoundUnmade => &[Validate, Apply, Absence],
            Step::Create => &[Validate, Apply, Plan],
            Step::Edit => &[Validate, Apply, Plan, Edit],
            Step::Import => &[Apply, Plan, Import],
            // Ours comes after an import, which loses what the plugin cannot read.
            Step::Delete => &[Apply, Import, Destroy, Absence],
            _ if self.failure.message.starts_with("with nothing to do") => &[Apply, Plan, Drift],
            _ => &[Apply, Plan],
        }
    }

    fn verdict(&self, troubles: Option<&[Trouble]>) -> Judged {
        let troubles = troubles.unwrap_or(&[]).iter();
        let shared = troubles
            .clone()
            .find(|it| self.counterparts().contains(&it.stage));
        let was_tried = troubles.clone().any(|it| it.stage == Stage::Tried);
        let blame = match shared {
            _ if self.is_the_examples() => Blame::Example,
            _ if self.is_admitted() => Blame::Backend,
            Some(trouble) if trouble.is_crash() => Blame::Plugin,
            Some(_) if self.is_crash() || self.failure.message.contains("still finds it") => {
                Blame::Plugin
            }
            Some(trouble) if trouble.stage == Stage::Validate => Blame::Example,
            Some(trouble) if trouble.stage == Stage::Import => Blame::Plugin,
            Some(_) => Blame::Backend,
            None if was_tried => Blame::Ours,
            None => Blame::Unknown,
        };
        let theirs = shared
            .into_iter()
            .chain(troubles)
            .find(|it| it.stage != Stage::Tried);
        let theirs = theirs.map(|it| format!("{:?}: {}", it.stage, it.message));
        let object = self.failure.object.as_deref().unwrap_or_default();
        let account = format!(
            "{} {object}: {}\tOpenTofu: {}",
            self.step,
            self.failure.message,
            theirs.as_deref().unwrap_or("-")
        );
        Judged {
            blame,
            account: account.replace('\n', " "),
        }
    }
}
