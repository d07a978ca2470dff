//! Takes one example through its life.

mod bench;
mod deletion;
pub(crate) mod diagnosis;
mod guard;
pub(crate) mod sessions;
mod settle;
mod steps;
mod subject;
mod terraform;

use std::collections::BTreeSet;

use futures::future::try_join_all;
use tokio::time::Instant;

use self::bench::Bench;
use crate::{
    ExampleReport, Failure, Step, StepReport, Verdict,
    cluster::fixtures::Origin,
    example::{Example, Id},
    runner::Run,
};

const STEPS: [Step; 7] = [
    Step::Create,
    Step::Silence,
    Step::Restart,
    Step::Restore,
    Step::Reapply,
    Step::Import,
    Step::Edit,
];

/// Why an example goes straight to its deletion.
enum Halt {
    Interrupted,
    Failed(Failure),
}

impl From<Failure> for Halt {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

pub(crate) async fn run(run: &Run, name: String, example: Example) -> ExampleReport {
    let began = Instant::now();
    let mut report = ExampleReport::untried(name, Verdict::Passed);
    let mut loading = StepReport::new(Step::Load);
    let mut fixtures = Vec::new();
    let prepared = prepare(run, &example, &mut fixtures, &mut loading.notes).await;
    loading.failures.extend(prepared.as_ref().err().cloned());
    loading.seconds = began.elapsed().as_secs_f64();
    record(run, &mut report, loading);

    let mut objects_are_left = false;
    if let Ok(mut bench) = prepared {
        live(&mut bench, &mut report).await;
        objects_are_left = bench.subjects.iter().any(|it| it.uid.is_some());
    }
    for id in fixtures {
        match run.fixtures.release(id, objects_are_left).await {
            Ok(()) if objects_are_left => {
                report.leftovers.push(format!("{id}, which that may need"))
            }
            Ok(()) => {}
            Err(failure) => report.leftovers.push(format!("{id}: {}", failure.message)),
        }
    }
    if report.verdict == Verdict::Passed && !report.leftovers.is_empty() {
        report.verdict = Verdict::Failed;
    }
    report.seconds = began.elapsed().as_secs_f64();
    report
}

/// Makes the cluster ready for `example`. What it puts in `fixtures` must be released.
async fn prepare<'a>(
    run: &'a Run,
    example: &'a Example,
    fixtures: &mut Vec<&'a Id>,
    notes: &mut Vec<String>,
) -> Result<Bench<'a>, Failure> {
    let (cluster, context) = (&run.cluster, &run.context);
    let kinds = example.members.iter().map(|member| &member.kind);
    try_join_all(kinds.map(|kind| run.crds.ensure_kind(context.served.catalog(), kind))).await?;

    let mut ids = Vec::new();
    for member in &example.members {
        ids.push(member.object.id.clone());
        ids.extend(member.object.connection_secret());
    }
    for id in &ids {
        if cluster.find(id).await?.is_some() {
            let failure = Failure::new(
                "it exists already, and the test touches only what it makes",
                "delete it, rename it in the example, or use another cluster",
            );
            return Err(failure.of(id).at(["metadata.name"]));
        }
    }
    let ids = ids.iter().chain(example.fixtures.iter().map(|it| &it.id));
    let namespaces = ids.filter_map(|id| id.namespace.as_deref());
    for namespace in BTreeSet::from_iter(namespaces.chain(context.options.namespace.as_deref())) {
        cluster.ensure_namespace(namespace).await?;
    }
    for fixture in &example.fixtures {
        match run.fixtures.acquire(fixture).await? {
            Origin::Ours => fixtures.push(&fixture.id),
            Origin::Found => notes.push(format!("{}: the cluster's is used as it is", fixture.id)),
        }
    }
    Bench::new(run, example).await
}

async fn live(bench: &mut Bench<'_>, report: &mut ExampleReport) {
    let run = bench.run;
    for step in STEPS {
        let has_edit = |index: usize| {
            bench.subjects[index]
                .member
                .object
                .directions
                .edit
                .is_some()
        };
        if bench.fit().is_empty() || (step == Step::Edit && !bench.fit().into_iter().any(has_edit))
        {
            break;
        }
        if run.context.stop.is_cancelled() {
            report.verdict = Verdict::Interrupted;
            break;
        }
        bench.begin(step);
        let outcome = steps::take(bench, step).await;
        if let Err(Halt::Failed(failure)) = &outcome {
            bench.report.failures.push(failure.clone());
        }
        if let Err(Halt::Interrupted) = outcome {
            report.verdict = Verdict::Interrupted;
            break;
        }
        record(run, report, bench.end());
        if outcome.is_err() {
            break;
        }
    }

    bench.begin(Step::Delete);
    report.leftovers = deletion::run(bench).await;
    bench.pass_on_sessions();
    let has_failed = report.verdict == Verdict::Failed || !bench.report.failures.is_empty();
    if let Some(dir) = run.suite.terraform.as_ref().filter(|_| has_failed)
        && let Err(error) = terraform::write(dir, &report.name, &bench.subjects).await
    {
        let note = format!(
            "cannot write it for Terraform in {}: {error}",
            dir.display()
        );
        bench.report.notes.push(note);
    }
    record(run, report, bench.end());
    report.objects = bench.subjects.iter().map(|it| it.report()).collect();
    report.provider_seconds = bench.stopwatch.total().as_secs_f64();
}

fn record(run: &Run, report: &mut ExampleReport, step: StepReport) {
    let heading = format!("{}: {}", report.name, step.step);
    for note in &step.notes {
        run.tell(&format!("{heading}: {note}"));
    }
    for failure in &step.failures {
        let object = failure.object.as_deref().unwrap_or("the example");
        run.tell(&format!(
            "{heading} failed for {object}: {}",
            failure.message
        ));
        report.verdict = Verdict::Failed;
    }
    if step.failures.is_empty() && step.step != Step::Load {
        run.tell(&format!("{heading} passed in {:.1}s", step.seconds));
    }
    report.steps.push(step);
}
