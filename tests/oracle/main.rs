//! The controller's verdict on a resource equals OpenTofu's plan.
//!
//! Each trial makes one resource with either tool, disturbs both in the same way, and compares what
//! they would do.

#![cfg(feature = "plugin")]

mod backend;
mod case;
mod ours;
mod plan;
mod tofu;

use std::collections::BTreeSet;

use upjet_testkit::{Moto, Postgres};

use crate::{backend::Backend, case::Trial, ours::Ours};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// What a tool would do to a resource. Fields are spelled as in manifests.
#[derive(Clone, Debug, PartialEq)]
enum Verdict {
    Nothing,
    Create,
    /// With the fields that change. Those that merely become unknown count only if there are no
    /// others.
    Update(BTreeSet<String>),
    /// With the fields that force it.
    Replace(BTreeSet<String>),
}

#[tokio::test]
async fn aws_verdicts_are_opentofus() -> Result {
    compare("aws", Backend::Aws(Moto::start().await?)).await
}

#[tokio::test]
async fn postgresql_verdicts_are_opentofus() -> Result {
    compare("postgresql", Backend::Postgres(Postgres::start().await?)).await
}

#[tokio::test]
async fn local_verdicts_are_opentofus() -> Result {
    compare("local", Backend::Files(tempfile::tempdir()?)).await
}

#[tokio::test]
async fn tls_verdicts_are_opentofus() -> Result {
    compare("tls", Backend::None).await
}

#[tokio::test]
async fn time_verdicts_are_opentofus() -> Result {
    compare("time", Backend::None).await
}

async fn compare(plugin: &str, backend: Backend) -> Result {
    let cases = std::fs::read_to_string(format!(
        "{}/tests/oracle/cases/{plugin}.yaml",
        env!("CARGO_MANIFEST_DIR")
    ))?;
    let trials = Trial::all(&cases, &backend)?;
    let ours = Ours::start(plugin, &backend, &trials).await?;
    let (verdicts, plans) = futures::join!(
        ours.verdicts(&trials),
        tofu::plan(plugin, &backend, &trials)
    );
    ours.stop().await;

    let mut problems = Vec::new();
    for ((trial, verdict), plan) in trials.iter().zip(verdicts).zip(plans?) {
        let theirs = plan::verdict(&ours.kind(trial).layout, &plan)?;
        let report = format!(
            "{} {:?}: ours {verdict:?}, OpenTofu's {theirs:?}",
            trial.type_name, trial.step
        );
        println!("{report}");
        if trial.step.is_harmless() != (theirs == Verdict::Nothing) {
            problems.push(format!(
                "the case does not do what it is meant to: {report}\n{plan}"
            ));
        } else if verdict.ok() != Some(theirs) {
            problems.push(format!("{report}\n{plan}"));
        }
    }
    assert!(
        problems.is_empty(),
        "{} of {} trials:\n{}",
        problems.len(),
        trials.len(),
        problems.join("\n")
    );
    Ok(())
}
