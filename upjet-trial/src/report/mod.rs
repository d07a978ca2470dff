//! What a run found.

mod junit;

use std::{collections::BTreeSet, fmt};

use serde::{Deserialize, Serialize};

/// What a run found. Its JSON is what `upjet test --json` writes. It holds no secret.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The examples, in the order that they were given.
    pub examples: Vec<ExampleReport>,
}

/// What became of one example.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ExampleReport {
    /// Its file.
    pub name: String,
    /// The result.
    pub verdict: Verdict,
    /// Why it was skipped.
    pub skipped_because: Option<String>,
    /// The steps that ran.
    pub steps: Vec<StepReport>,
    /// Its managed resources.
    pub objects: Vec<ObjectReport>,
    /// What the test made and could not remove.
    pub leftovers: Vec<String>,
    /// How long it took.
    pub seconds: f64,
    /// For how much of that time a call to the provider was running.
    pub provider_seconds: f64,
}

/// The result of an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Verdict {
    /// Every step passed.
    Passed,
    /// A step failed.
    Failed,
    /// It needs a person, so it was not tried.
    Skipped,
    /// The run was stopped before it ended.
    Interrupted,
}

/// A step of an example's life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Step {
    /// The file is read, and the cluster is made ready for it.
    Load,
    /// The objects are applied, and become ready.
    Create,
    /// A poll writes nothing.
    Silence,
    /// A new controller writes nothing.
    Restart,
    /// Objects with a new UID and no status keep their resources and secrets.
    Restore,
    /// Applying the manifests by force changes nothing.
    Reapply,
    /// Objects with nothing but an external name find their resources.
    Import,
    /// The example's edit reaches the resource.
    Edit,
    /// The objects go, and a fresh read finds no resource.
    Delete,
}

/// How one step went.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[non_exhaustive]
pub struct StepReport {
    /// The step.
    pub step: Step,
    /// What went wrong.
    pub failures: Vec<Failure>,
    /// What else a person should know.
    pub notes: Vec<String>,
    /// How long it took.
    pub seconds: f64,
}

/// One thing that went wrong.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Failure {
    /// The object, as `Kind.group namespace/name`, unless it is about the whole example.
    pub object: Option<String>,
    /// The fields, as manifests spell them, if any are to blame.
    pub fields: Vec<String>,
    /// What happened.
    pub message: String,
    /// The setting or the change that would mend it.
    pub advice: String,
}

/// How far one managed resource came.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ObjectReport {
    /// The object, as `Kind.group namespace/name`.
    pub object: String,
    /// Its Terraform type.
    pub type_name: String,
    /// The steps that it passed.
    pub passed: Vec<Step>,
    /// Whether it was created, and passed every step that its kind can take. An import that the
    /// example turns off counts against this.
    pub is_proven: bool,
}

impl Report {
    /// Whether every example passed or was skipped, and nothing is left over.
    pub fn succeeded(&self) -> bool {
        self.examples.iter().all(|example| {
            matches!(example.verdict, Verdict::Passed | Verdict::Skipped)
                && example.leftovers.is_empty()
        })
    }

    /// The Terraform types of which an object went through every step.
    pub fn proven_types(&self) -> BTreeSet<&str> {
        let objects = self.examples.iter().flat_map(|example| &example.objects);
        let proven = objects.filter(|object| object.is_proven);
        proven.map(|object| object.type_name.as_str()).collect()
    }

    /// How many examples have this verdict.
    pub fn count(&self, verdict: Verdict) -> usize {
        let examples = self.examples.iter();
        examples.filter(|it| it.verdict == verdict).count()
    }
}

impl ExampleReport {
    /// An example that never ran.
    pub(crate) fn untried(name: String, verdict: Verdict) -> Self {
        Self {
            name,
            verdict,
            skipped_because: None,
            steps: Vec::new(),
            objects: Vec::new(),
            leftovers: Vec::new(),
            seconds: 0.0,
            provider_seconds: 0.0,
        }
    }

    pub(crate) fn unloadable(name: String, failure: Failure) -> Self {
        let mut step = StepReport::new(Step::Load);
        step.failures.push(failure);
        Self {
            steps: vec![step],
            ..Self::untried(name, Verdict::Failed)
        }
    }

    /// Each failure, with its step.
    pub fn failures(&self) -> impl Iterator<Item = (Step, &Failure)> {
        let steps = self.steps.iter();
        steps.flat_map(|step| step.failures.iter().map(|failure| (step.step, failure)))
    }
}

impl StepReport {
    pub(crate) fn new(step: Step) -> Self {
        Self {
            step,
            failures: Vec::new(),
            notes: Vec::new(),
            seconds: 0.0,
        }
    }
}

impl Failure {
    pub(crate) fn new(message: impl fmt::Display, advice: impl Into<String>) -> Self {
        Self {
            message: message.to_string(),
            advice: advice.into(),
            ..Self::default()
        }
    }

    pub(crate) fn of(mut self, object: impl fmt::Display) -> Self {
        self.object = Some(object.to_string());
        self
    }

    pub(crate) fn at(mut self, fields: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.fields = fields.into_iter().map(Into::into).collect();
        self
    }
}

/// `text` on one line, without the characters that a terminal would obey.
pub(crate) fn one_line(text: &str) -> String {
    let parts = text.split(char::is_control).map(str::trim);
    Vec::from_iter(parts.filter(|part| !part.is_empty())).join(" ")
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(object) = &self.object {
            write!(f, "{object}: ")?;
        }
        writeln!(f, "{}", one_line(&self.message))?;
        if !self.fields.is_empty() {
            writeln!(f, "    field: {}", one_line(&self.fields.join(", ")))?;
        }
        write!(f, "    to mend: {}", one_line(&self.advice))
    }
}

/// The failures, what is left over, and the totals.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for example in &self.examples {
            write!(
                f,
                "{:<7} {}",
                example.verdict.to_string(),
                one_line(&example.name)
            )?;
            match &example.skipped_because {
                Some(reason) => writeln!(f, ": {}", one_line(reason))?,
                None => writeln!(f)?,
            }
            for (step, failure) in example.failures() {
                writeln!(f, "  {step}: {failure}")?;
            }
            for leftover in &example.leftovers {
                writeln!(f, "  left over: {}", one_line(leftover))?;
            }
        }
        let [passed, failed, skipped, interrupted] = [
            Verdict::Passed,
            Verdict::Failed,
            Verdict::Skipped,
            Verdict::Interrupted,
        ]
        .map(|verdict| self.count(verdict));
        write!(f, "{passed} passed, {failed} failed, {skipped} skipped")?;
        if interrupted > 0 {
            write!(f, ", {interrupted} interrupted")?;
        }
        let kinds = self.proven_types().len();
        writeln!(f, "; kinds through every step: {kinds}")
    }
}
