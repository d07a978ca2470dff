//! The steps of an example's life, but for its [deletion](super::deletion).

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Value as Json, json};
use upjet_core::managed::{Action, annotation};

use super::{Halt, bench::Bench, diagnosis, guard::Permit, subject::Backup};
use crate::{
    Failure, Step,
    example::directions::{DISABLE_IMPORT, Hook, UPDATE_PARAMETER},
};

/// Long enough for a field that counts seconds to change.
const POLL_GAP: Duration = Duration::from_millis(1100);
/// The first poll may write, because a resource shows the parts attached to it only then.
const MAX_POLLS: usize = 3;

pub(super) async fn take(bench: &mut Bench<'_>, step: Step) -> Result<(), Halt> {
    let fit = bench.fit();
    match step {
        Step::Create => create(bench, &fit).await?,
        Step::Silence => silence(bench, &fit).await?,
        Step::Restart => {
            bench.end_sessions();
            bench.restart().await?;
            expect_silence(bench, &fit).await?;
        }
        Step::Restore => restore(bench, &fit).await?,
        Step::Reapply => reapply(bench, &fit).await?,
        Step::Import => return import(bench, fit).await,
        Step::Edit => return edit(bench, fit).await,
        Step::Load | Step::Delete => return Ok(()),
    }
    bench.pass(&fit);
    Ok(())
}

async fn create(bench: &mut Bench<'_>, all: &[usize]) -> Result<(), Halt> {
    for &index in all {
        let subject = &bench.subjects[index];
        // Policies without Create say that the resource is meant to exist.
        let may_create = subject.member.object.allows(Action::Create);
        let permit = if may_create {
            Permit::Create
        } else {
            Permit::Update
        };
        subject.notes.lock().begin(permit);
        let manifest = subject.member.object.manifest.clone();
        apply(bench, index, &manifest).await?;
    }
    bench.run_hooks(Hook::PreAssert, all).await?;
    bench.settle(all).await?;
    note_updates(bench, all, "right after it was made");
    bench.run_hooks(Hook::PostAssert, &bench.fit()).await
}

async fn silence(bench: &mut Bench<'_>, wanted: &[usize]) -> Result<(), Halt> {
    bench.settle(wanted).await?;
    let mut noisy = still_fit(bench, wanted);
    for poll in 2..=MAX_POLLS {
        tokio::time::sleep(POLL_GAP).await;
        let failures = poll_for_noise(bench, &noisy).await?;
        noisy = failures.iter().map(|(index, _)| *index).collect();
        if noisy.is_empty() || poll == MAX_POLLS {
            failures
                .into_iter()
                .for_each(|(index, it)| bench.fail(index, it));
            break;
        }
    }
    Ok(())
}

async fn restore(bench: &mut Bench<'_>, wanted: &[usize]) -> Result<(), Halt> {
    let mut secrets = Vec::new();
    for &index in wanted {
        secrets.push(connection_details(bench, index).await?);
    }
    replace(bench, wanted).await?;
    for (&index, before) in wanted.iter().zip(secrets) {
        let after = connection_details(bench, index).await?;
        let keys = before.as_object().into_iter().flatten();
        let changed = Vec::from_iter(
            keys.filter(|(key, it)| after[key] != **it)
                .map(|(key, _)| key.as_str()),
        );
        let subject = &bench.subjects[index];
        if !changed.is_empty() && !subject.is_out && !subject.notes.lock().is_only_read() {
            let failure = Failure::new(
                format!(
                    "its connection Secret has changed in {}",
                    changed.join(", ")
                ),
                format!(
                    "set `persistState: true` for {}",
                    subject.kind().type_name()
                ),
            );
            bench.fail(index, failure.at(["spec.writeConnectionSecretToRef"]));
        }
    }
    Ok(())
}

/// The second apply shows whether the controller fights with whoever owns the manifests.
async fn reapply(bench: &mut Bench<'_>, wanted: &[usize]) -> Result<(), Halt> {
    for is_second in [false, true] {
        let wanted = still_fit(bench, wanted);
        let mut changed = Vec::new();
        for &index in &wanted {
            let version = |bench: &Bench| {
                let object = bench.subjects[index].known(&bench.controller);
                object.map(|it| it.metadata.generation)
            };
            let before = version(bench);
            let manifest = bench.subjects[index].member.object.manifest.clone();
            apply(bench, index, &manifest).await?;
            changed.extend((version(bench) != before).then_some(index));
        }
        if !is_second {
            bench.settle(&wanted).await?;
            continue;
        }
        for index in changed {
            let failure = Failure::new(
                "each apply changes its spec, and the controller changes it back",
                "remove the values that references fill in, or give the list `mergeKeys`",
            );
            bench.fail(index, failure.at(["spec.forProvider"]));
        }
    }
    Ok(())
}

async fn import(bench: &mut Bench<'_>, mut wanted: Vec<usize>) -> Result<(), Halt> {
    wanted.retain(|&index| {
        let subject = &bench.subjects[index];
        let can_be_imported = subject.can_be_imported();
        let is_turned_off = subject.member.object.directions.skips_import;
        if can_be_imported && is_turned_off {
            bench.note(index, &format!("not imported, because of {DISABLE_IMPORT}"));
        }
        can_be_imported && !is_turned_off
    });
    if wanted.is_empty() {
        return Ok(());
    }
    for &index in &wanted {
        let mut notes = bench.subjects[index].notes.lock();
        // Arguments that cannot be read back are sent once more, if an update can send them.
        notes.begin(Permit::Update);
        notes.vouches = true;
    }
    replace(bench, &wanted).await?;
    note_updates(bench, &wanted, "after the import");
    note_vouched(bench, &wanted);
    bench.pass(&wanted);
    Ok(())
}

async fn edit(bench: &mut Bench<'_>, wanted: Vec<usize>) -> Result<(), Halt> {
    for index in wanted {
        let subject = &mut bench.subjects[index];
        let object = subject.member.object.clone();
        let Some(edit) = &object.directions.edit else {
            continue;
        };
        let may_replace =
            object.manifest["metadata"]["annotations"][annotation::ALLOW_REPLACEMENT] == "true";
        let permit = if may_replace {
            Permit::Replace
        } else {
            Permit::Update
        };
        subject.notes.lock().begin(permit);
        subject.is_edited = true;
        let patch = json!({"spec": {"forProvider": edit}});
        match bench.run.cluster.merge(&object.id, patch).await {
            Ok(edited) => subject.show(&bench.controller, Some(&edited))?,
            Err(failure) => {
                bench.fail(index, failure);
                continue;
            }
        }
        bench.settle(&[index]).await?;

        let subject = &bench.subjects[index];
        let status = subject
            .known(&bench.controller)
            .map(|it| it.status())
            .unwrap_or_default();
        let fields =
            diagnosis::not_shown(edit, &status.at_provider, subject.notes.lock().has_operated);
        if !subject.is_out && !fields.is_empty() {
            let advice = format!(
                "edit another field in {UPDATE_PARAMETER}, or take this one out of `ignoreChanges` of {}",
                subject.kind().type_name()
            );
            bench.fail(
                index,
                Failure::new("the resource does not show the edit", advice).at(fields),
            );
        }
        bench.subjects[index].notes.lock().begin(Permit::Nothing);
        expect_silence(bench, &still_fit(bench, &[index])).await?;
        bench.pass(&[index]);
    }
    Ok(())
}

/// Puts new objects in the place of `wanted`, under a new controller, and expects them to come to
/// the same resources. Those that do not are put back as they were, whatever happens.
async fn replace(bench: &mut Bench<'_>, wanted: &[usize]) -> Result<(), Halt> {
    let mut unproven = BTreeMap::new();
    let mut outcome = swap_and_settle(bench, wanted, &mut unproven).await;
    for (index, backup) in unproven {
        outcome = outcome.and(put_back(bench, index, &backup).await.map_err(Halt::from));
    }
    outcome
}

async fn swap_and_settle(
    bench: &mut Bench<'_>,
    wanted: &[usize],
    unproven: &mut BTreeMap<usize, Backup>,
) -> Result<(), Halt> {
    let (step, cluster) = (bench.report.step, &bench.run.cluster);
    bench.controller.stop().await;
    for &index in wanted {
        let subject = &mut bench.subjects[index];
        let backup = subject.back_up(cluster).await?;
        let backup = unproven.entry(index).or_insert(backup);
        cluster.remove(subject.id()).await?;
        let object = if step == Step::Import {
            backup.drop_state(cluster).await?;
            let mut manifest = subject.member.object.manifest.clone();
            let name = &backup.object["metadata"]["annotations"][annotation::EXTERNAL_NAME];
            if name.is_string() {
                manifest["metadata"]["annotations"][annotation::EXTERNAL_NAME] = name.clone();
            }
            cluster.apply(subject.id(), &manifest).await?
        } else {
            cluster.restore(subject.id(), &backup.object).await?
        };
        subject.show(&bench.controller, Some(&object))?;
    }
    bench.restart().await?;

    let mut waiting = wanted.to_vec();
    while !waiting.is_empty() {
        let settled = bench.try_to_settle(&waiting).await?;
        let mut failures = BTreeMap::from_iter(settled.failed);
        for index in waiting
            .into_iter()
            .filter(|it| !settled.blocked.contains(it))
        {
            if let Some(failure) = failures.remove(&index) {
                bench.fail(index, failure);
                // Those that refer to it can go on once it is back.
                put_back(bench, index, &unproven[&index]).await?;
            }
            unproven.remove(&index);
        }
        waiting = settled.blocked;
    }
    Ok(())
}

async fn put_back(bench: &mut Bench<'_>, index: usize, backup: &Backup) -> Result<(), Failure> {
    bench.subjects[index].notes.lock().permit = Permit::Nothing;
    bench.await_idle(index).await;
    let (cluster, subject) = (&bench.run.cluster, &mut bench.subjects[index]);
    let object = subject.put_back(cluster, backup).await?;
    subject.show(&bench.controller, Some(&object))?;
    let object = cluster
        .set_status(subject.id(), &backup.object["status"])
        .await?;
    subject.show(&bench.controller, Some(&object))
}

async fn apply(bench: &mut Bench<'_>, index: usize, manifest: &Json) -> Result<(), Failure> {
    let subject = &mut bench.subjects[index];
    let applied = bench.run.cluster.apply(subject.id(), manifest).await?;
    subject.show(&bench.controller, Some(&applied))
}

async fn expect_silence(bench: &mut Bench<'_>, wanted: &[usize]) -> Result<(), Halt> {
    for (index, failure) in poll_for_noise(bench, wanted).await? {
        bench.fail(index, failure);
    }
    Ok(())
}

/// Polls `wanted`, and returns a failure for each that this made the controller write for.
async fn poll_for_noise(
    bench: &mut Bench<'_>,
    wanted: &[usize],
) -> Result<Vec<(usize, Failure)>, Halt> {
    let mut before = Vec::new();
    for &index in wanted {
        bench.subjects[index].writes.clear();
        before.push(bench.subjects[index].known(&bench.controller));
    }
    bench.settle(wanted).await?;
    let noise = |(&index, before): (&usize, Option<_>)| {
        let subject = &bench.subjects[index];
        let (before, after): (std::sync::Arc<_>, _) =
            before.zip(subject.known(&bench.controller))?;
        let is_noisy = !subject.is_out && !subject.writes.is_empty();
        is_noisy.then(|| {
            (
                index,
                diagnosis::noisy(subject.kind(), &before, &after, &subject.writes),
            )
        })
    };
    Ok(wanted.iter().zip(before).filter_map(noise).collect())
}

async fn connection_details(bench: &Bench<'_>, index: usize) -> Result<Json, Failure> {
    let Some(id) = bench.subjects[index].member.object.connection_secret() else {
        return Ok(Json::Null);
    };
    let secret = bench.run.cluster.find(&id).await?;
    Ok(secret.unwrap_or_default()["data"].take())
}

fn note_updates(bench: &mut Bench, wanted: &[usize], when: &str) {
    for index in still_fit(bench, wanted) {
        let fields = Vec::from_iter(bench.subjects[index].notes.lock().updated.clone());
        if !fields.is_empty() {
            bench.note(
                index,
                &format!("{} had to be updated {when}", fields.join(", ")),
            );
        }
    }
}

fn note_vouched(bench: &mut Bench, wanted: &[usize]) {
    for index in still_fit(bench, wanted) {
        let fields = Vec::from_iter(bench.subjects[index].notes.lock().vouched.clone());
        if !fields.is_empty() {
            let note = format!(
                "no read returns {}, so whoever imports such a resource must list that in {}",
                fields.join(", "),
                annotation::IGNORE_CHANGES
            );
            bench.note(index, &note);
        }
    }
}

fn still_fit(bench: &Bench, wanted: &[usize]) -> Vec<usize> {
    let wanted = wanted.iter().copied();
    wanted
        .filter(|index| !bench.subjects[*index].is_out)
        .collect()
}
