//! What one running example works with: its objects, its controller and the current step.

use std::{collections::HashMap, path::Path, process::Stdio, sync::Arc, time::Duration};

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use upjet_controller::{Driven, Served};
use upjet_core::Desired;

use super::{
    Halt,
    guard::{Guard, Made, Permit, Stopwatch},
    sessions::Sessions,
    settle::{Settled, Settling},
    subject::Subject,
};
use crate::{
    Failure, Step, StepReport,
    example::{Example, directions::Hook},
    runner::Run,
};

const DEFAULT_TIMEOUT: Duration = Duration::from_mins(20);

pub(super) struct Bench<'a> {
    pub run: &'a Run,
    pub example: &'a Example,
    pub subjects: Vec<Subject>,
    pub controller: Arc<Driven>,
    pub sessions: Arc<Sessions>,
    pub stopwatch: Arc<Stopwatch>,
    /// The step that is running.
    pub report: StepReport,
    /// The provider, behind the guard.
    served: Served,
    limit: Duration,
    began: Instant,
}

impl<'a> Bench<'a> {
    pub(super) async fn new(run: &'a Run, example: &'a Example) -> Result<Self, Failure> {
        let subjects: Vec<_> = example.members.iter().cloned().map(Subject::new).collect();
        let stopwatch = Arc::<Stopwatch>::default();
        let idle = run.idle_sessions.lock().pop();
        let sessions = idle.unwrap_or_else(|| Arc::new(Sessions::new(run.accepted.clone())));
        let served = guarded(
            &run.context.served,
            &subjects,
            sessions.clone(),
            stopwatch.clone(),
        );
        Ok(Self {
            controller: start_controller(run, example, &served).await?,
            limit: run
                .suite
                .timeout
                .or(example.timeout())
                .unwrap_or(DEFAULT_TIMEOUT),
            report: StepReport::new(Step::Load),
            began: Instant::now(),
            run,
            example,
            subjects,
            sessions,
            stopwatch,
            served,
        })
    }

    /// Starts a step, in which nothing is permitted until it says otherwise.
    pub(super) fn begin(&mut self, step: Step) {
        self.report = StepReport::new(step);
        self.began = Instant::now();
        for subject in &mut self.subjects {
            subject.notes.lock().begin(Permit::Nothing);
            subject.writes.clear();
        }
    }

    pub(super) fn end(&self) -> StepReport {
        StepReport {
            seconds: self.began.elapsed().as_secs_f64(),
            ..self.report.clone()
        }
    }

    /// The objects that have passed every step so far.
    pub(super) fn fit(&self) -> Vec<usize> {
        let all = 0..self.subjects.len();
        all.filter(|index| !self.subjects[*index].is_out).collect()
    }

    pub(super) fn fail(&mut self, index: usize, failure: Failure) {
        let subject = &mut self.subjects[index];
        subject.is_out = true;
        self.report.failures.push(failure.of(subject.id()));
    }

    pub(super) fn note(&mut self, index: usize, note: &str) {
        let note = format!("{}: {note}", self.subjects[index].id());
        self.report.notes.push(note);
    }

    /// Records that those of `tried` which are still fit have passed the step.
    pub(super) fn pass(&mut self, tried: &[usize]) {
        for &index in tried {
            let subject = &mut self.subjects[index];
            subject
                .passed
                .extend((!subject.is_out).then_some(self.report.step));
        }
    }

    /// Replaces the controller with one that remembers nothing.
    pub(super) async fn restart(&mut self) -> Result<(), Failure> {
        self.controller.stop().await;
        self.controller = start_controller(self.run, self.example, &self.served).await?;
        self.refresh().await
    }

    /// Leaves the plugin processes to a later example, unless an operation still runs in them.
    pub(super) fn pass_on_sessions(&self) {
        if self.subjects.iter().all(|it| it.turn.try_lock().is_ok()) {
            self.run.idle_sessions.lock().push(self.sessions.clone());
        } else {
            self.end_sessions();
        }
    }

    /// Lets the example's plugin processes end.
    pub(super) fn end_sessions(&self) {
        for credentials in self.sessions.renew() {
            self.controller.retire(&credentials);
        }
    }

    pub(super) async fn refresh(&mut self) -> Result<(), Failure> {
        for subject in &mut self.subjects {
            subject.refresh(&self.run.cluster, &self.controller).await?;
        }
        Ok(())
    }

    /// Reconciles `wanted` until they are at rest, and leaves their failures to the caller.
    pub(super) async fn try_to_settle(&mut self, wanted: &[usize]) -> Result<Settled, Halt> {
        let settling = Settling {
            run: self.run,
            controller: &self.controller,
            step: self.report.step,
            limit: self.limit,
            // An object that will not go must not take the others' time to go.
            deadline: match self.report.step {
                Step::Delete => Instant::now() + self.limit,
                _ => self.began + self.limit,
            },
            cancel: self.cancel(),
            subjects: &mut self.subjects,
        };
        settling.settle(wanted).await
    }

    /// Reconciles `wanted` until they are at rest or have failed.
    pub(super) async fn settle(&mut self, wanted: &[usize]) -> Result<(), Halt> {
        let settled = self.try_to_settle(wanted).await?;
        for (index, failure) in settled.failed {
            self.fail(index, failure);
        }
        for index in settled.blocked {
            self.subjects[index].is_out = true;
            self.note(index, "not tried, because another object has failed");
        }
        Ok(())
    }

    /// Runs the scripts that `wanted` have for `hook`.
    pub(super) async fn run_hooks(&mut self, hook: Hook, wanted: &[usize]) -> Result<(), Halt> {
        for &index in wanted.iter().filter(|_| !self.run.suite.skip_hooks) {
            let object = self.subjects[index].member.object.clone();
            let Some(script) = object.directions.script(hook) else {
                continue;
            };
            let ran = self
                .cancel()
                .run_until_cancelled(self.run_script(script))
                .await;
            if let Err(cause) = ran.ok_or(Halt::Interrupted)? {
                let message = format!("{}: {cause}", script.display());
                let failure = Failure::new(message, "correct the script, or pass --skip-hooks");
                self.fail(
                    index,
                    failure.at([format!("metadata.annotations[{:?}]", hook.annotation())]),
                );
            }
            self.refresh().await?;
        }
        Ok(())
    }

    async fn run_script(&self, script: &Path) -> Result<(), String> {
        let mut command = tokio::process::Command::new(script);
        let kubeconfig = self.run.context.options.kubeconfig.iter();
        command
            .envs(kubeconfig.map(|path| ("KUBECONFIG", path)))
            .env(
                "KUBECTL",
                std::env::var_os("KUBECTL").unwrap_or("kubectl".into()),
            )
            .stdin(Stdio::null())
            .stdout(std::io::stderr())
            .kill_on_drop(true);
        match tokio::time::timeout(self.limit, command.status()).await {
            Ok(Ok(status)) if status.success() => Ok(()),
            Ok(Ok(status)) => Err(status.to_string()),
            Ok(Err(error)) => Err(error.to_string()),
            Err(_) => Err("it did not end in time".into()),
        }
    }

    /// Waits for a reconcile that an earlier wait gave up on. Returns whether it has ended.
    pub(super) async fn await_idle(&self, index: usize) -> bool {
        let idle = tokio::time::timeout(self.limit, self.subjects[index].turn.lock());
        let give_up = &self.run.context.give_up;
        matches!(give_up.run_until_cancelled(idle).await, Some(Ok(_)))
    }

    /// What ends the waits of the current step early.
    pub(super) fn cancel(&self) -> &'a CancellationToken {
        match self.report.step {
            Step::Delete => &self.run.context.give_up,
            _ => &self.run.context.stop,
        }
    }

    pub(super) fn limit(&self) -> Duration {
        self.limit
    }
}

fn guarded(
    served: &Served,
    subjects: &[Subject],
    sessions: Arc<Sessions>,
    stopwatch: Arc<Stopwatch>,
) -> Served {
    let entry = |it: &Subject| {
        let key = (
            it.member.kind.position,
            it.id().namespace.clone(),
            it.id().name.clone(),
        );
        (key, it.notes.clone())
    };
    let notes = Arc::new(HashMap::<_, _>::from_iter(subjects.iter().map(entry)));
    let made = Arc::<Made>::default();
    served.clone().decorated(move |position, inner| {
        let notes = notes.clone();
        let notes_of = move |desired: &Desired| {
            let metadata = &desired.object.metadata;
            let key = (position, metadata.namespace.clone(), metadata.name.clone());
            notes.get(&key).cloned()
        };
        Arc::new(Guard {
            inner,
            notes_of: Box::new(notes_of),
            made: made.clone(),
            sessions: sessions.clone(),
            stopwatch: stopwatch.clone(),
        })
    })
}

/// A controller that sees the objects outside `example` which it names, and never reconciles them.
async fn start_controller(
    run: &Run,
    example: &Example,
    served: &Served,
) -> Result<Arc<Driven>, Failure> {
    let failure = |error| Failure::new(error, "check the cluster, and the rights of --kubeconfig");
    let context = &run.context;
    let starting = Driven::start(
        served.clone(),
        &context.options,
        &context.client,
        &run.ledger,
    );
    let controller = starting.await.map_err(failure)?;
    for (id, kind) in &example.outsiders {
        if let Some(object) = run.cluster.find(id).await? {
            controller
                .show(kind.position, kind.scope, &object)
                .map_err(failure)?;
        }
    }
    Ok(Arc::new(controller))
}
