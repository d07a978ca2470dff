//! Has OpenTofu take the resources that failed through their life. A run of it costs many seconds,
//! so each does many examples.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    time::Duration,
};

use serde_json::{Value as Json, json};
use upjet::testing::{ExampleReport, Step};
use upjet_e2e::tofu::Workspace;
use upjet_testkit::{Process, Signal};

use super::{Ground, Site, TIMEOUT};
use crate::Result;

const MAX_BATCH: usize = 40;
/// Time to start, to make what a resource needs, and to stop.
const SLACK: Duration = Duration::from_secs(30);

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
    resources: BTreeMap<String, Json>,
    suspect: String,
    /// The suspect's body after its edit, if that is the step which failed.
    edited: Option<Json>,
    step: Step,
    symptom: Symptom,
}

/// What OpenTofu was doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// No trouble: it came as far as the resource.
    Tried,
    Validate,
    /// Making what the resource needs.
    Prepare,
    Apply,
    /// The plan after the apply is not empty.
    Plan,
    /// A read shows a change, which needs no update.
    Drift,
    Import,
    /// Applying the edit, or the plan after that is not empty.
    Edit,
    Destroy,
    /// Reading the resource after its destroy.
    Absence,
}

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
        })
    }

    pub(super) fn size(&self) -> usize {
        self.resources.len()
    }

    /// The same with addresses that no case of another `number` has.
    fn numbered(self, number: usize) -> Result<Self> {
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

/// Divides `cases` so that no two in a batch use one name.
pub(super) fn batches(cases: Cases) -> Vec<Cases> {
    let mut batches: Vec<(BTreeSet<String>, Cases)> = Vec::new();
    let (crashing, cases): (Cases, Cases) = cases
        .into_iter()
        .partition(|(_, it)| it.symptom == Symptom::Crash);
    for (fault, case) in cases {
        let names = case.names();
        let fits = |(taken, cases): &(BTreeSet<_>, Cases)| {
            cases.len() < MAX_BATCH && taken.is_disjoint(&names)
        };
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

/// What OpenTofu runs into with each case.
pub(super) async fn try_out(
    ground: &Ground,
    site: &Site,
    cases: Cases,
) -> Result<BTreeMap<String, Vec<Trouble>>> {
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
    troubles: BTreeMap<String, Vec<Trouble>>,
}

/// The lines of OpenTofu's machine-readable output.
struct Output(Vec<Json>);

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
            self.note(&fault, Stage::Tried, String::new());
            if output.has("apply_complete", &suspect) {
                made.push(fault);
            } else {
                self.note(
                    &fault,
                    Stage::Apply,
                    output.error(&suspect).unwrap_or("not done".into()),
                );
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
                let untaint = Process::spawn(self.workspace.command("untaint", &[address]))?;
                if untaint.wait(SLACK).await?.success() {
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
                _ => {}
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

impl Output {
    fn has_begun(&self) -> bool {
        self.0.iter().any(|line| line["type"] == "apply_start")
    }

    fn has(&self, event: &str, address: &str) -> bool {
        let mut lines = self.0.iter();
        lines.any(|line| line["type"] == event && line["hook"]["resource"]["addr"] == address)
    }

    fn action(&self, event: &str, address: &str) -> Option<&str> {
        let mut changes = self
            .0
            .iter()
            .filter(|line| line["type"] == event)
            .map(|line| &line["change"]);
        let change = changes.find(|change| change["resource"]["addr"] == address)?;
        change["action"]
            .as_str()
            .filter(|it| !["noop", "import"].contains(it))
    }

    fn errors(&self) -> impl Iterator<Item = &Json> {
        let diagnostics = self.0.iter().map(|line| &line["diagnostic"]);
        diagnostics.filter(|it| it["severity"] == "error")
    }

    /// An error of the configuration has no address, and names the resource in its context.
    fn error(&self, address: &str) -> Option<String> {
        let names_it = |text: &Json| {
            let mut words = text.as_str().unwrap_or_default().match_indices(address);
            words.any(|(at, _)| {
                let rest = &text.as_str().unwrap_or_default()[at + address.len()..];
                !rest.starts_with(|c: char| c.is_alphanumeric() || c == '_')
            })
        };
        let is_its = |it: &&Json| it["address"] == address || names_it(&it["snippet"]["context"]);
        self.errors().find(is_its).map(text_of)
    }

    /// An error of a destroy has no address, and at best names the resource's ID.
    fn why_not_destroyed(&self, address: &str) -> String {
        if !self.has("apply_errored", address) {
            return "not done".into();
        }
        let hooks = self.0.iter().map(|line| &line["hook"]);
        let mut own = hooks.filter(|it| it["resource"]["addr"] == address);
        let id = own.find_map(|it| it["id_value"].as_str());
        let mut errors = self.errors().map(text_of);
        let error = id.and_then(|id| errors.find(|it| it.contains(id)));
        error.unwrap_or("it fails, with an error that names no ID".into())
    }

    fn error_in(&self, case: &Case) -> Option<String> {
        case.resources
            .keys()
            .find_map(|address| self.error(address))
    }

    fn any_error(&self) -> Option<String> {
        self.errors().next().map(text_of)
    }
}

fn text_of(diagnostic: &Json) -> String {
    let [summary, detail] =
        ["summary", "detail"].map(|it| diagnostic[it].as_str().unwrap_or_default());
    format!("{summary} {detail}")
}
