//! Has OpenTofu take the resources that failed through their life. A run of it costs many seconds,
//! so each does many examples.

use std::{collections::BTreeMap, fs, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use upjet::testing::Step;
use upjet_e2e::tofu::Workspace;
use upjet_testkit::{Process, Signal};

use super::{
    Ground, Site, TIMEOUT,
    case::{Cases, Symptom},
    output::Output,
};
use crate::Result;

/// Time to start, to make what a resource needs, and to stop.
const SLACK: Duration = Duration::from_secs(30);

/// What OpenTofu was doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(super) enum Stage {
    /// No trouble: it has made the resource, and goes on to the later stages.
    Made,
    Validate,
    /// Making what the resource needs.
    Prepare,
    Apply,
    /// The plan after the apply is not empty.
    Plan,
    /// A read shows a change, which needs no update.
    Drift,
    Import,
    /// The plan after the import has an update, for arguments that no read returns.
    Resend,
    /// Applying the edit, or the plan after that is not empty.
    Edit,
    Destroy,
    /// Reading the resource after its destroy.
    Absence,
}

/// By the fault that each was tried for.
pub(super) type Troubles = BTreeMap<String, Vec<Trouble>>;

#[derive(Deserialize, Serialize)]
pub(super) struct Trouble {
    pub stage: Stage,
    pub message: String,
}

impl Trouble {
    pub(super) fn is_crash(&self) -> bool {
        let signs = [
            "Plugin did not respond",
            "Request cancelled",
            "Plugin error",
        ];
        signs.iter().any(|sign| self.message.contains(sign))
    }
}

/// What OpenTofu runs into with each case.
pub(super) async fn try_out(ground: &Ground, site: &Site, cases: Cases) -> Result<Troubles> {
    let name = format!("terraform-provider-{}_", ground.plugin);
    let files = walkdir::WalkDir::new(&ground.plugin_dir)
        .into_iter()
        .flatten();
    let binary = files
        .filter(|it| it.file_name().to_string_lossy().starts_with(&name))
        .last();
    let binary = binary.ok_or("the plugin is missing")?;
    let numbered = cases.into_iter().enumerate();
    let numbered = numbered.map(|(number, (fault, case))| Ok((fault, case.numbered(number)?)));
    let mut batch = Batch {
        workspace: Workspace::with_plugin(binary.path(), ground.plugin, &site.block).await?,
        site,
        cases: numbered.collect::<Result<_>>()?,
        troubles: BTreeMap::new(),
    };
    let made = batch.apply().await?;
    if !made.is_empty() {
        batch.compare(made.clone()).await?;
        batch.edit(&made).await?;
    }
    if !made.is_empty() || ground.is_slow_to_start {
        batch.destroy(made).await?;
    }
    Ok(batch.troubles)
}

struct Batch<'a> {
    workspace: Workspace,
    site: &'a Site,
    cases: Cases,
    troubles: Troubles,
}

impl Batch<'_> {
    /// Returns the faults whose suspect was made.
    async fn apply(&mut self) -> Result<Vec<String>> {
        let output = loop {
            self.write(&[])?;
            let output = self.run("apply", &["-auto-approve"]).await?;
            // One invalid resource stops them all.
            let count = self.cases.len();
            for (fault, case) in std::mem::take(&mut self.cases) {
                match (output.error(&case.suspect), output.error_in(&case)) {
                    (Some(error), _) if !output.has_begun() => {
                        self.note(&fault, Stage::Validate, error)
                    }
                    (_, Some(error)) if !output.has_begun() => {
                        self.note(&fault, Stage::Prepare, error)
                    }
                    _ => drop(self.cases.insert(fault, case)),
                }
            }
            if self.cases.len() == count || self.cases.is_empty() {
                break output;
            }
        };
        let output = self.go_on_with_half_made(output).await?;
        let mut made = Vec::new();
        for (fault, suspect) in self.suspects(self.cases.keys()) {
            if !output.has("apply_start", &suspect) && output.error(&suspect).is_none() {
                let error = output.error_in(&self.cases[&fault]).or(output.any_error());
                self.note(&fault, Stage::Prepare, error.unwrap_or_default());
                continue;
            }
            let mut is_made = output.has("apply_complete", &suspect);
            if !is_made {
                let error = output.error(&suspect).unwrap_or("not done".into());
                self.note(&fault, Stage::Apply, error);
                is_made = self.cases[&fault].step != Step::Create && self.untaint(&suspect).await?;
            }
            if is_made {
                self.note(&fault, Stage::Made, String::new());
                made.push(fault);
            }
        }
        Ok(made)
    }

    /// We keep a resource whose create has failed half way, and go on if it reads as wanted. OpenTofu
    /// does that once the resource is untainted. Returns `output` with that of the second apply.
    async fn go_on_with_half_made(&self, mut output: Output) -> Result<Output> {
        let mut held_up = Vec::new();
        for case in self.cases.values() {
            if output.has("apply_start", &case.suspect) {
                continue;
            }
            for address in case
                .resources
                .keys()
                .filter(|it| output.has("apply_errored", it))
            {
                if self.untaint(address).await? {
                    held_up.push(&case.suspect);
                }
            }
        }
        if !held_up.is_empty() {
            let again = self.run_on("apply", &["-auto-approve"], held_up.into_iter());
            output.0.extend(again.await?.0);
        }
        Ok(output)
    }

    /// Returns whether a failed create has left a resource at `address`.
    async fn untaint(&self, address: &str) -> Result<bool> {
        let untaint = Process::spawn(self.workspace.command("untaint", &[address]))?;
        Ok(untaint.wait(TIMEOUT).await?.success())
    }

    /// Plans the suspects again, and a twin that imports each whose import has failed.
    async fn compare(&mut self, faults: Vec<String>) -> Result {
        let suspects = self.suspects(&faults);
        let is_import = |(fault, _): &&(String, String)| {
            [Step::Import, Step::Delete].contains(&self.cases[fault].step)
        };
        let twins: Vec<_> = suspects.iter().filter(is_import).cloned().collect();
        self.write(&twins)?;
        let twins = twins
            .into_iter()
            .map(|(fault, it)| (fault, format!("{it}_twin"), Stage::Import));
        let suspects = suspects
            .into_iter()
            .map(|(fault, it)| (fault, it, Stage::Plan));
        let targets: Vec<_> = suspects.chain(twins).collect();
        let mut plans = self
            .plan(targets.iter().map(|it| it.1.clone()).collect())
            .await?;
        for (fault, address, stage) in targets {
            match plans.remove(&address) {
                Some(Err(error)) => self.note(&fault, stage, error),
                Some(Ok(action)) if stage == Stage::Plan || action == "replace" => {
                    self.note(&fault, stage, format!("it plans to {action}"));
                }
                Some(Ok(action)) => {
                    self.note(&fault, Stage::Resend, format!("it plans to {action}"))
                }
                None => {}
            }
        }
        self.write(&[])?;
        let is_noise =
            |fault: &&String| (Step::Silence..=Step::Reapply).contains(&self.cases[*fault].step);
        let noisy = self.suspects(faults.iter().filter(is_noise));
        if !noisy.is_empty() {
            let addresses = || noisy.iter().map(|it| &it.1);
            self.run_on("apply", &["-refresh-only", "-auto-approve"], addresses())
                .await?;
            let output = self.run_on("plan", &["-refresh-only"], addresses()).await?;
            for (fault, _) in noisy
                .iter()
                .filter(|it| output.action("resource_drift", &it.1).is_some())
            {
                self.note(fault, Stage::Drift, "each read changes it".into());
            }
        }
        Ok(())
    }

    /// Applies the edits that have failed, and plans those suspects again.
    async fn edit(&mut self, made: &[String]) -> Result {
        let mut edited = Vec::new();
        for (fault, case) in self.cases.iter_mut().filter(|(it, _)| made.contains(it)) {
            if let Some(body) = case.edited.take() {
                case.resources.insert(case.suspect.clone(), body);
                edited.push((fault.clone(), case.suspect.clone()));
            }
        }
        self.write(&[])?;
        for (fault, suspect) in edited {
            let applied = self.run_on("apply", &["-auto-approve"], [&suspect].into_iter());
            let error = applied.await?.any_error();
            let plan = self.plan(vec![suspect.clone()]).await?.remove(&suspect);
            let plan =
                plan.map(|it| it.map_or_else(|error| error, |it| format!("it plans to {it}")));
            if let Some(message) = error.or(plan) {
                self.note(&fault, Stage::Edit, message);
            }
        }
        Ok(())
    }

    /// Destroys all, in the way that shows each suspect what we have shown it.
    async fn destroy(&mut self, faults: Vec<String>) -> Result {
        let is_unmade = |fault: &String| self.cases[fault].symptom == Symptom::FoundUnmade;
        let (unmade, others): (Vec<_>, Vec<_>) = faults.into_iter().partition(is_unmade);
        // We read before we delete, and so does `tofu destroy`. But one read that fails would stop
        // all of that, so each suspect that needs it is read by itself.
        let is_deletion = |fault: &&String| self.cases[*fault].step == Step::Delete;
        for (_, suspect) in self.suspects(others.iter().filter(is_deletion)) {
            let flags = ["-refresh-only", "-auto-approve"];
            self.run_on("apply", &flags, [&suspect].into_iter()).await?;
        }
        if !unmade.is_empty() {
            // These are read while the resources that they need are there.
            let targets: Vec<_> = self.suspects(&unmade).into_iter().map(|it| it.1).collect();
            self.destroy_and_read(unmade, &targets).await?;
            self.write(&[])?;
        }
        self.destroy_and_read(others, &[]).await
    }

    /// Destroys `targets`, or all if there are none, and reads the suspects once more with their
    /// former state.
    async fn destroy_and_read(&mut self, faults: Vec<String>, targets: &[String]) -> Result {
        let state = self.workspace.dir().join("terraform.tfstate");
        let Ok(former) = fs::read(&state) else {
            return Ok(());
        };
        let flags = ["-auto-approve", "-refresh=false"];
        let output = self.run_on("destroy", &flags, targets.iter()).await?;
        let mut open = Vec::new();
        for (fault, suspect) in self.suspects(&faults) {
            if output.has("apply_complete", &suspect) {
                open.push((fault, suspect));
            } else if output.has("apply_start", &suspect) {
                self.note(&fault, Stage::Destroy, output.why_not_destroyed(&suspect));
            } else if self.cases[&fault].step == Step::Delete {
                // Another resource was in the way, so this run says nothing about the suspect.
                let error = output.any_error().unwrap_or_default();
                self.troubles.remove(&fault);
                self.note(&fault, Stage::Prepare, error);
            }
        }
        if open.is_empty() {
            return Ok(());
        }
        // With no configuration, a suspect is read whatever has become of the others.
        let rest = fs::read(&state)?;
        fs::write(&state, former)?;
        fs::remove_file(self.workspace.dir().join("main.tf.json"))?;
        let mut plans = self
            .plan(open.iter().map(|it| it.1.clone()).collect())
            .await?;
        for (fault, suspect) in open {
            if let Some(plan) = plans.remove(&suspect) {
                let message = plan.err().unwrap_or("a read still finds it".into());
                self.note(&fault, Stage::Absence, message);
            }
        }
        Ok(fs::write(&state, rest)?)
    }

    /// For each of `addresses` that has one, the planned action or the error. One error hides all
    /// actions, so the others are planned again.
    async fn plan(
        &self,
        addresses: Vec<String>,
    ) -> Result<BTreeMap<String, std::result::Result<String, String>>> {
        let mut plans = BTreeMap::new();
        let mut groups = vec![addresses];
        while let Some(mut group) = groups.pop() {
            let output = self.run_on("plan", &[], group.iter()).await?;
            let count = group.len();
            group.retain(|address| {
                let hangs = output.has("refresh_start", address)
                    && !output.has("refresh_complete", address);
                let error = output
                    .error(address)
                    .or(output.any_error().filter(|_| hangs || count == 1));
                let error = error.or(hangs.then(|| "no answer".into()));
                error
                    .map(|error| plans.insert(address.clone(), Err(error)))
                    .is_none()
            });
            if group.len() < count {
                groups.extend((!group.is_empty()).then_some(group));
            } else if output.any_error().is_some() {
                groups.extend([group.split_off(count / 2), group]);
            } else {
                for address in group {
                    let action = output.action("planned_change", &address);
                    plans.extend(action.map(|action| (address, Ok(action.to_owned()))));
                }
            }
        }
        Ok(plans)
    }

    fn suspects<'f>(&self, faults: impl IntoIterator<Item = &'f String>) -> Vec<(String, String)> {
        let suspect = |fault: &String| (fault.clone(), self.cases[fault].suspect.clone());
        faults.into_iter().map(suspect).collect()
    }

    fn note(&mut self, fault: &str, stage: Stage, message: String) {
        let troubles = self.troubles.entry(fault.to_owned()).or_default();
        troubles.push(Trouble { stage, message });
    }

    fn write(&self, twins: &[(String, String)]) -> Result {
        let mut file = json!({"import": []});
        let mut add = |address: &str, body: &Json| {
            let (type_name, name) = address.split_once('.').unwrap_or_default();
            file["resource"][type_name][name] = body.clone();
        };
        for (address, body) in self.cases.values().flat_map(|it| &it.resources) {
            add(address, body);
        }
        let mut imports = Vec::new();
        for (fault, suspect) in twins {
            let body = &self.cases[fault].resources[suspect];
            let mut twin = body.clone();
            twin["lifecycle"]["postcondition"] = json!({
                "condition": format!("${{self.id == {suspect}.id}}"),
                "error_message": "The import gives another ID.",
            });
            add(&format!("{suspect}_twin"), &twin);
            let region = body["region"]
                .as_str()
                .map(|it| format!("@{it}"))
                .unwrap_or_default();
            imports.push(json!({"to": format!("{suspect}_twin"), "id": format!("${{{suspect}.id}}{region}")}));
        }
        file["import"] = imports.into();
        Ok(fs::write(
            self.workspace.dir().join("main.tf.json"),
            format!("{file:#}"),
        )?)
    }

    async fn run_on(
        &self,
        verb: &str,
        flags: &[&str],
        addresses: impl Iterator<Item = &String>,
    ) -> Result<Output> {
        let targets: Vec<_> = addresses.map(|it| format!("-target={it}")).collect();
        let targets = targets.iter().map(String::as_str);
        self.run(verb, &Vec::from_iter(flags.iter().copied().chain(targets)))
            .await
    }

    async fn run(&self, verb: &str, flags: &[&str]) -> Result<Output> {
        let flags = [&["-json", "-parallelism=64"], flags].concat();
        let mut command = self.workspace.command(verb, &flags);
        command.envs(self.site.environment.clone());
        let process = Process::spawn(command)?;
        if process.wait(TIMEOUT + SLACK).await.is_err() {
            process.signal(Signal::Int)?;
            let _killed_when_dropped = process.wait(SLACK).await;
        }
        let output = process.output();
        let lines = output
            .lines()
            .filter_map(|line| serde_json::from_str(line).ok());
        Ok(Output(lines.collect()))
    }
}
