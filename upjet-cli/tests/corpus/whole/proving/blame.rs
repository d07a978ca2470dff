//! Whose fault a failure is. This is pure.

use std::collections::BTreeMap;

use upjet::testing::{ExampleReport, Failure, Step, Verdict};

use super::{
    case::Symptom,
    tofu::{Stage, Trouble, Troubles},
};

/// From the least grave for us to the gravest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Blame {
    /// It is incomplete, or its CRD or the plugin's validation refuses it.
    Example,
    /// OpenTofu fails too, by an answer of the server or the emulator, or it did not get that far
    /// and the emulator says itself that it cannot do the call.
    Backend,
    /// OpenTofu fails too, because the plugin crashes, or cannot import or delete the type.
    Plugin,
    /// OpenTofu did not get as far as the step.
    Unknown,
    Ours,
}

pub(super) struct Judged {
    pub blame: Blame,
    /// What we and OpenTofu said, on one line.
    pub account: String,
}

/// A failure that does not merely follow from an earlier one.
pub(super) struct Charge<'a> {
    pub example: &'a ExampleReport,
    pub step: Step,
    failure: &'a Failure,
}

pub(super) fn judge(example: &ExampleReport, troubles: &Troubles) -> Vec<Judged> {
    let verdict = |it: &Charge| it.verdict(troubles.get(&it.fault()).map_or(&[], Vec::as_slice));
    let mut judged: Vec<_> = charges(example).iter().map(verdict).collect();
    if example.verdict == Verdict::Interrupted
        || (example.verdict == Verdict::Failed && judged.is_empty())
    {
        judged.push(Judged {
            blame: Blame::Unknown,
            account: format!("{}, and has left {:?}", example.verdict, example.leftovers),
        });
    }
    judged
}

/// Each object's first failure, and that of its deletion if the provider refuses that or the
/// resource stays.
pub(super) fn charges(example: &ExampleReport) -> Vec<Charge<'_>> {
    let mut first = BTreeMap::new();
    for (step, failure) in example.failures() {
        let is_of_delete_call = ["delete failed", "the provider has deleted"]
            .iter()
            .any(|it| failure.message.starts_with(it));
        let charge = Charge {
            example,
            step,
            failure,
        };
        first
            .entry((&failure.object, is_of_delete_call))
            .or_insert(charge);
    }
    first.into_values().collect()
}

/// The words of a message that are the same for each resource of a type.
fn fixed_words(message: &str) -> Vec<&str> {
    let is_fixed = |word: &&str| word.chars().all(|c| c.is_alphabetic() || ".:,".contains(c));
    message.split_whitespace().filter(is_fixed).collect()
}

impl Charge<'_> {
    pub(super) fn object(&self) -> &str {
        self.failure.object.as_deref().unwrap_or_default()
    }

    fn says(&self, signs: &[&str]) -> bool {
        signs.iter().any(|sign| self.failure.message.contains(sign))
    }

    /// The blame for a failure that never reached the provider, and so has nothing for OpenTofu.
    pub(super) fn evident_blame(&self) -> Option<Blame> {
        let lacks = [
            "cannot apply it: ",
            "no resources matched selector",
            "cannot get referenced ",
            "has no counterpart in",
            "connect failed: spec.",
            " has no value",
        ];
        let advice = &self.failure.advice;
        match self.step {
            _ if advice.contains("check the cluster") || self.says(&["404 page"]) => None,
            Step::Load
                if self.says(&["the test has panicked", "another CRD has taken"])
                    || advice.starts_with("change the settings") =>
            {
                Some(Blame::Ours)
            }
            Step::Load => Some(Blame::Example),
            Step::Create if self.says(&lacks) => Some(Blame::Example),
            _ => None,
        }
    }

    fn is_admitted(&self) -> bool {
        // A path that it has no route for gets a page of HTML.
        self.says(&[
            "EmulatorError: moto",
            "StatusCode: 404, RequestID: , deserialization failed",
        ])
    }

    pub(super) fn symptom(&self) -> Symptom {
        if self.says(&["plugin panicked"]) {
            Symptom::Crash
        } else if self.step == Step::Create && self.says(&["exists already, and"]) {
            Symptom::FoundUnmade
        } else {
            Symptom::Other
        }
    }

    /// The same for all resources of a type that fail in one way, in either scope.
    pub(super) fn fault(&self) -> String {
        let mut objects = self.example.objects.iter();
        let own = objects.find(|it| it.object == self.object());
        let type_name = own.map_or(self.object(), |it| &it.type_name);
        let words = fixed_words(&self.failure.message);
        let words = words.into_iter().take(32).collect::<Vec<_>>().join(" ");
        let fields = self.failure.fields.iter().map(|it| it.replace("[0]", ""));
        let fields = Vec::from_iter(fields).join(",");
        format!("{type_name} {} {fields} {words}", self.step)
    }

    /// The stages in which OpenTofu does what the failed step does, the closest first.
    fn counterparts(&self) -> &'static [Stage] {
        use Stage::{Absence, Apply, Destroy, Drift, Edit, Import, Plan, Resend, Validate};
        let begins = |text| self.failure.message.starts_with(text);
        match self.step {
            // A plan that differs explains no wait, and no create that fails.
            Step::Create if begins("it is not done after") || begins("create failed") => {
                &[Validate, Apply]
            }
            // We read before we create, and Terraform reads what is not there only after a destroy.
            Step::Create if begins("observe failed") => &[Validate, Apply, Absence, Plan],
            _ if self.symptom() == Symptom::FoundUnmade => &[Validate, Apply, Absence],
            Step::Create => &[Validate, Apply, Plan],
            Step::Edit => &[Edit, Plan],
            Step::Import if begins("update failed: async") => &[Import, Resend, Plan],
            Step::Import => &[Import, Plan],
            // Ours comes after an import, which loses what the plugin cannot read.
            Step::Delete if begins("delete failed") && self.was_imported() => &[Destroy, Import],
            Step::Delete => &[Destroy, Absence],
            _ if begins("with nothing to do") => &[Drift, Plan],
            _ => &[Plan],
        }
    }

    fn was_imported(&self) -> bool {
        let mut objects = self.example.objects.iter();
        objects.any(|it| it.object == self.object() && it.passed.contains(&Step::Import))
    }

    /// Whether `trouble` ends in the words of this failure, and so is the same in whatever stage.
    fn is_echoed_by(&self, trouble: &Trouble) -> bool {
        const CAUSE: usize = 6;
        let (ours, theirs) = (
            fixed_words(&self.failure.message),
            fixed_words(&trouble.message),
        );
        let cause = theirs.last_chunk::<CAUSE>();
        cause.is_some_and(|cause| ours.windows(CAUSE).any(|it| it == cause))
    }

    fn verdict(&self, troubles: &[Trouble]) -> Judged {
        let in_stage = |stage: &Stage| troubles.iter().find(|it| it.stage == *stage);
        let shared = self.counterparts().iter().find_map(in_stage);
        let shared = shared.or(troubles.iter().find(|it| self.is_echoed_by(it)));
        let is_crash = self.symptom() == Symptom::Crash;
        let blame = self.evident_blame().unwrap_or(match shared {
            Some(_) if self.is_admitted() => Blame::Backend,
            Some(it) if it.is_crash() || is_crash || self.says(&["still finds it"]) => {
                Blame::Plugin
            }
            Some(it) if it.stage == Stage::Validate => Blame::Example,
            Some(it) if it.stage == Stage::Import => Blame::Plugin,
            Some(_) => Blame::Backend,
            None if in_stage(&Stage::Made).is_some() => Blame::Ours,
            None if self.is_admitted() => Blame::Backend,
            None => Blame::Unknown,
        });
        let theirs = shared
            .into_iter()
            .chain(troubles)
            .find(|it| it.stage != Stage::Made);
        let theirs = theirs.map(|it| format!("{:?}: {}", it.stage, it.message));
        let account = format!(
            "{} {}: {}\tOpenTofu: {}",
            self.step,
            self.object(),
            self.failure.message,
            theirs.as_deref().unwrap_or("-")
        );
        Judged {
            blame,
            account: account.replace('\n', " "),
        }
    }
}
