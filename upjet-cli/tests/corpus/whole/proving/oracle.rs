//! Asks OpenTofu about the failures of a run.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value as Json;
use upjet::testing::Report;

use super::{
    Ground, Site,
    blame::charges,
    case::{self, Case, Cases, Configuration},
    tofu::{self, Trouble, Troubles},
};
use crate::Result;

const BATCHES_AT_ONCE: usize = 10;

/// What OpenTofu runs into where `report` has failures. The run's files are in `dir`, where the
/// answers are kept too, and what is there already is not asked again.
pub(super) async fn ask(
    ground: &Ground,
    start: &impl AsyncFn() -> Result<Site>,
    report: &Report,
    batch_size: usize,
    dir: &Path,
) -> Result<Troubles> {
    let file = dir.join("troubles.json");
    let mut troubles = Troubles::new();
    if file.exists() {
        troubles = serde_json::from_slice(&fs::read(&file)?)?;
    }
    let mut cases = cases(report, &configurations(&dir.join("terraform"))?);
    cases.retain(|fault, _| !troubles.contains_key(fault));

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
    let mut batches = case::batches(cases, batch_size);
    while !batches.is_empty() {
        eprintln!("OpenTofu has {} batches to try", batches.len());
        let tries = stream::iter(std::mem::take(&mut batches)).map(&try_batch);
        let mut tries = tries.buffer_unordered(at_once);
        while let Some((mut batch, mut found)) = tries.try_next().await? {
            eprintln!("OpenTofu has tried {} resources", batch.len());
            // A crash fails all that run beside its cause, so those are tried again in halves.
            let is_shared = batch.len() > 1;
            let was_hit = |all: &Vec<Trouble>| is_shared && all.iter().any(Trouble::is_crash);
            batch.retain(|fault, _| found.get(fault).is_some_and(was_hit));
            found.retain(|fault, _| !batch.contains_key(fault));
            let hit = Vec::from_iter(batch);
            let halves = hit.chunks(hit.len().div_ceil(2).max(1));
            batches.extend(halves.map(|half| Cases::from_iter(half.iter().cloned())));
            troubles.extend(found);
            fs::write(&file, serde_json::to_string(&troubles)?)?;
        }
    }
    Ok(troubles)
}

/// Many examples have one resource in common, so each fault is tried once, where it is smallest.
fn cases(report: &Report, configurations: &BTreeMap<String, Configuration>) -> Cases {
    let mut cases = Cases::new();
    let all = report.examples.iter().flat_map(charges);
    for charge in all.filter(|it| it.evident_blame().is_none()) {
        let (example, fault) = (charge.example, charge.fault());
        let case = |it| Case::of(it, example, charge.object(), charge.step, charge.symptom());
        if let Some(case) = configurations.get(&example.name).and_then(case)
            && cases.get(&fault).is_none_or(|it| case.size() < it.size())
        {
            cases.insert(fault, case);
        }
    }
    cases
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
