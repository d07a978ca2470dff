//! The last step, which is also the cleanup: it runs whatever came before.

use std::{cmp::Reverse, collections::BTreeMap};

use serde_json::json;
use tokio::time::{Instant, sleep, timeout};
use upjet_core::{Purpose, managed::Action};

use super::{Halt, bench::Bench, diagnosis, guard::Permit, subject::Subject};
use crate::{
    Failure, Step,
    example::directions::{Hook, OUTLIVES_DELETION},
};

/// What a fresh read says about a deleted resource.
enum Proof {
    Gone,
    Found,
    Unreadable(String),
    /// The read did not end within the step's limit.
    NoAnswer,
    /// The example says that a read would find it.
    Waived,
}

/// Deletes the objects, the last to be made first, and then all that the controller made for
/// them. Returns what is left over.
pub(super) async fn run(bench: &mut Bench<'_>) -> Vec<String> {
    let mut waves = BTreeMap::<_, Vec<_>>::new();
    for (index, subject) in bench.subjects.iter().enumerate() {
        if subject.uid.is_some() {
            let round = subject.round.unwrap_or(usize::MAX);
            waves.entry(Reverse(round)).or_default().push(index);
        }
    }
    let (mut leftovers, mut unproven) = (Vec::new(), Vec::new());
    for wave in waves.into_values() {
        if let Err(Halt::Failed(failure)) = delete(bench, &wave).await {
            bench.report.failures.push(failure);
        }
        for index in wave {
            if bench.subjects[index].uid.is_some() {
                leftovers.push(leave(bench, index).await);
            } else if let Some(resource) = never_found(&bench.subjects[index]) {
                leftovers.push(resource);
            } else {
                match prove(bench, index).await {
                    Proof::Gone => bench.pass(&[index]),
                    Proof::Found | Proof::Unreadable(_) => unproven.push(index),
                    // Another read would only take as long again.
                    proof => leftovers.extend(conclude(bench, index, proof)),
                }
            }
        }
    }
    // A part of another resource may go only with it, and a backend may take a moment.
    let deadline = Instant::now() + bench.run.suite.patience / 2;
    for index in unproven {
        let mut proof = prove(bench, index).await;
        while matches!(proof, Proof::Found) && Instant::now() < deadline {
            sleep(bench.run.suite.patience / 8).await;
            proof = prove(bench, index).await;
        }
        leftovers.extend(conclude(bench, index, proof));
    }
    for subject in bench.subjects.iter().filter(|it| it.uid.is_none()) {
        let belongings = subject.belongings.lock().clone();
        for id in belongings {
            if let Err(failure) = bench.run.cluster.delete(&id).await {
                leftovers.push(format!("{id}: {}", failure.message));
            }
        }
    }
    leftovers
}

async fn delete(bench: &mut Bench<'_>, wave: &[usize]) -> Result<(), Halt> {
    let ready = wave
        .iter()
        .copied()
        .filter(|it| bench.subjects[*it].passed.contains(&Step::Create));
    let ready: Vec<_> = ready.collect();
    if let Err(Halt::Failed(failure)) = bench.run_hooks(Hook::PreDelete, &ready).await {
        bench.report.failures.push(failure);
    }
    let mut deleting = Vec::new();
    for &index in wave {
        // A create that is still running may yet make a resource.
        let is_idle = bench.await_idle(index).await;
        match ask_for_deletion(bench, index).await {
            Ok(()) if is_idle && bench.subjects[index].uid.is_some() => deleting.push(index),
            Ok(()) => {}
            Err(failure) => bench.fail(index, failure),
        }
    }
    bench.settle(&deleting).await?;
    bench.run_hooks(Hook::PostDelete, &ready).await
}

/// The resource goes if the test made it and stays if not, whatever the example's policies say.
async fn ask_for_deletion(bench: &mut Bench<'_>, index: usize) -> Result<(), Failure> {
    let (cluster, subject) = (&bench.run.cluster, &mut bench.subjects[index]);
    subject.refresh(cluster, &bench.controller).await?;
    if subject.uid.is_none() {
        return Ok(());
    }
    let is_ours = subject.notes.lock().is_ours;
    let policies = match (is_ours, subject.member.object.allows(Action::Delete)) {
        (true, true) => None,
        (true, false) => Some(json!({"managementPolicies": ["*"], "deletionPolicy": null})),
        (false, _) => Some(json!({"managementPolicies": ["Observe"]})),
    };
    if let Some(mut spec) = policies {
        if let (Some(spec), Some(_)) = (spec.as_object_mut(), &subject.id().namespace) {
            spec.remove("deletionPolicy");
        }
        cluster.merge(subject.id(), json!({"spec": spec})).await?;
    }
    subject.notes.lock().begin(if is_ours {
        Permit::Delete
    } else {
        Permit::Nothing
    });
    cluster.delete(subject.id()).await?;
    subject.refresh(cluster, &bench.controller).await
}

/// Describes an object that did not go, and removes it if the suite says so.
async fn leave(bench: &mut Bench<'_>, index: usize) -> String {
    let subject = &mut bench.subjects[index];
    subject.is_out = true;
    let object = subject.known(&bench.controller);
    let resource = resource_of(subject, object.as_deref());
    if bench.run.suite.abandon && bench.run.cluster.remove(subject.id()).await.is_ok() {
        let _forgetting_cannot_fail = subject.show(&bench.controller, None);
        return resource;
    }
    let id = subject.id();
    match (
        object.is_some_and(|it| it.is_deleting()),
        subject.notes.lock().is_ours,
    ) {
        (true, true) => {
            format!("{id}, with {resource}; a running provider can finish its deletion")
        }
        (false, true) => format!("{id}, with {resource}; delete it under a running provider"),
        (_, false) => format!("{id}, which has made no resource; remove it before a provider runs"),
    }
}

/// The resource of a create that no read has confirmed. Nothing shows that it is gone.
fn never_found(subject: &Subject) -> Option<String> {
    let notes = subject.notes.lock();
    let last = notes.desired.as_ref().map(|desired| &*desired.object);
    let is_lost = notes.is_ours && notes.found.is_none() && !subject.kind().logical;
    is_lost.then(|| format!("{}, which no read has found", resource_of(subject, last)))
}

fn resource_of(subject: &Subject, object: Option<&upjet_core::Managed>) -> String {
    match object.and_then(|it| it.external_name()) {
        Some(name) => format!("the {} {name:?}", subject.kind().type_name()),
        None => format!(
            "any {} that its create has made",
            subject.kind().type_name()
        ),
    }
}

/// Reads the resource with what its object last knew, through a client that has not seen it go.
async fn prove(bench: &Bench<'_>, index: usize) -> Proof {
    let subject = &bench.subjects[index];
    let last = subject
        .notes
        .lock()
        .found
        .as_ref()
        .map(|(desired, _)| desired.clone());
    let Some(mut desired) =
        last.filter(|_| subject.notes.lock().is_ours && !subject.kind().logical)
    else {
        return Proof::Gone;
    };
    if subject.member.object.directions.outlives_deletion {
        return Proof::Waived;
    }
    desired.purpose = Purpose::Delete;
    desired.credentials = bench.sessions.own(&desired.credentials);
    let kind = &subject.member.kind;
    let connecter = bench
        .run
        .context
        .served
        .fresh_connecter(kind.position, kind.scope);
    let read = async { connecter.connect(&desired).await?.observe(&desired).await };
    let read = timeout(bench.limit(), bench.stopwatch.time(read));
    let error = match bench.cancel().run_until_cancelled(read).await {
        Some(Ok(Ok(seen))) if seen.exists() => return Proof::Found,
        Some(Ok(Ok(seen))) => seen.error,
        Some(Ok(Err(error))) => Some(error),
        Some(Err(_)) | None => return Proof::NoAnswer,
    };
    let redaction = upjet_nofork::redaction::of(&kind.kind, &desired, &upjet_core::Value::Null);
    error.map_or(Proof::Gone, |error| {
        Proof::Unreadable(redaction.apply(&error).to_string())
    })
}

/// Judges a resource that was still there when its object had gone. Returns it if it is left over.
fn conclude(bench: &mut Bench, index: usize, proof: Proof) -> Option<String> {
    let subject = &bench.subjects[index];
    let last = subject
        .notes
        .lock()
        .found
        .as_ref()
        .map(|(desired, _)| desired.object.clone());
    let resource = resource_of(subject, last.as_deref());
    let (kind, perhaps) = (subject.kind(), format!("perhaps {resource}"));
    let (failure, leftover) = match proof {
        Proof::Gone => {
            bench.note(index, "its resource did not go at once, but is gone now");
            bench.pass(&[index]);
            return None;
        }
        Proof::Waived => {
            bench.note(
                index,
                &format!("not shown to be gone, because of {OUTLIVES_DELETION}"),
            );
            bench.pass(&[index]);
            return None;
        }
        Proof::Found => (diagnosis::outlived(kind, None), resource),
        Proof::Unreadable(error) => (diagnosis::outlived(kind, Some(error)), perhaps),
        Proof::NoAnswer => (diagnosis::timed_out(kind, bench.limit()), perhaps),
    };
    bench.fail(index, failure);
    Some(leftover)
}
