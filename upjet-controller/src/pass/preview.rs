//! A reconcile that observes and decides, and then only says what it would do.

use serde_json::Value as Json;
use upjet_core::{Error, Observation, Path, Result, Value, layout::Input, managed::Spec};

use super::{Halt, Pass, Stage, Work};
use crate::{
    decide::{self, Admission, Facts, Step, Verdict},
    preview::{Action, FieldChange, Preview},
    redaction,
};

impl Pass<'_> {
    pub(crate) async fn preview(mut self) -> Preview {
        let (collection, metadata) = (&self.table.collection, &self.object.metadata);
        let namespace = metadata
            .namespace
            .as_ref()
            .map(|namespace| format!("{namespace}/"))
            .unwrap_or_default();
        let object = format!(
            "{}.{} {namespace}{}",
            collection.kind, collection.group, metadata.name
        );
        let mut preview = Preview {
            object,
            ..Preview::default()
        };
        if let Err(Halt::Failed(_, error)) = self.foresee(&mut preview).await {
            preview.action = Action::Failed;
            preview
                .notes
                .push(error.render(|path| self.field_names([path].into_iter())));
        }
        preview.notes.extend(
            self.notices
                .drain(..)
                .filter(|notice| notice.warning)
                .map(|notice| notice.message),
        );
        preview
    }

    /// `spec.forProvider` as late-init would leave it.
    pub(crate) async fn late_initialized(mut self) -> Result<Json> {
        let observed = async {
            let (spec, policies) = self.spec_and_policies()?;
            let mut work = self
                .prepare(spec, policies.map_err(Stage::Policy.failed())?)
                .await?;
            Ok((self.observe(&mut work).await?, work.spec.for_provider))
        };
        let (seen, mut for_provider) = observed.await.map_err(|halt| match halt {
            Halt::Failed(_, error) => error,
            _ => Error::new("interrupted"),
        })?;
        for (path, value) in seen.late_init.iter().flatten() {
            self.table
                .kind
                .layout
                .put_in_spec(&mut for_provider, path, value);
        }
        Ok(for_provider)
    }

    async fn foresee(&mut self, preview: &mut Preview) -> Result<(), Halt> {
        let (mut spec, policies) = self.spec_and_policies()?;
        match decide::admit(
            &self.object,
            policies.as_ref().ok().copied(),
            self.status.at_provider.get("id").is_some(),
        ) {
            Admission::Proceed => {}
            Admission::Pause => {
                preview.notes.push("paused".into());
                return Ok(());
            }
            Admission::Ignore | Admission::Release => return Ok(()),
        }
        if !self.object.is_deleting() && self.awaits_others(&mut spec, preview) {
            return Ok(());
        }
        let mut work = self
            .prepare(spec, policies.map_err(Stage::Policy.failed())?)
            .await?;
        let mut seen = self.observe(&mut work).await?;
        if let Some(values) = seen.late_init.take().filter(|values| !values.is_empty()) {
            let fields = self.field_names(values.iter().map(|(path, _)| path));
            preview
                .notes
                .push(format!("the spec would take the live values of {fields}"));
            values
                .into_iter()
                .for_each(|(path, value)| _ = work.desired.for_provider.put(&path, value));
            work.desired.late_init = false;
            seen = self.observe(&mut work).await?;
        }

        let facts = Facts {
            claimed: true,
            unrecorded: false,
            just_created: false,
            ..self.facts(&work, &seen)
        };
        let step = decide::next_step(facts);
        preview.fields = if step == Step::Create {
            self.arguments(&work.desired.for_provider, &work.desired.init_provider)
        } else {
            self.differences(&work, &seen)
        };
        preview.action = match step {
            Step::Create => Action::Create,
            Step::Update => Action::Update,
            Step::Replace => Action::Replace,
            Step::Delete => Action::Delete,
            Step::Finish(Verdict::ReplacementRefused(_)) => Action::Refused,
            Step::Finish(Verdict::Missing) => Action::Failed,
            _ => Action::Nothing,
        };
        if let Step::Finish(verdict) = step {
            preview.notes.extend(
                (verdict == Verdict::UpdateForbidden)
                    .then(|| "the policies forbid an update".into()),
            );
            self.conclude(verdict, &work, &seen)?;
        }
        Ok(())
    }

    /// Resolves references in `spec`. If one waits for another object to be ready, the provider cannot be asked yet.
    fn awaits_others(&mut self, spec: &mut Spec, preview: &mut Preview) -> bool {
        let resolution = self.resolve_in_store(spec);
        if resolution.errors.is_empty() {
            return false;
        }
        preview.action = match (resolution.awaits, self.object.external_name()) {
            (None, _) => Action::Failed,
            (Some(_), None) => Action::Create,
            (Some(_), Some(_)) => Action::Update,
        };
        if preview.action == Action::Create {
            let mut secrets = upjet_core::layout::Secrets::default();
            secrets.optional = true;
            let read = |json| {
                self.table
                    .kind
                    .layout
                    .read_spec(json, &secrets)
                    .unwrap_or_default()
            };
            preview.fields = self.arguments(&read(&spec.for_provider), &read(&spec.init_provider));
        }
        preview.notes.extend(resolution.errors);
        true
    }

    fn arguments(&self, for_provider: &Value, init_provider: &Value) -> Vec<FieldChange> {
        let kind = &self.table.kind;
        let config = upjet_diff::merge(kind.schema.block(), for_provider, init_provider).config;
        let field = |(name, value): (&String, &Value)| {
            let path = Path::attribute(name);
            let (from, to) = (
                kind.layout.show(&path, &Value::Null),
                kind.layout.show(&path, value),
            );
            FieldChange {
                path: self.field_names([&path].into_iter()),
                from,
                to,
                forces_replacement: false,
            }
        };
        config.entries().into_iter().flatten().map(field).collect()
    }

    fn differences(&self, work: &Work, seen: &Observation) -> Vec<FieldChange> {
        let kind = &self.table.kind;
        let redaction = redaction::of(kind, &work.desired, &seen.state);
        let forcing = seen
            .replacement
            .as_ref()
            .map_or(&[][..], |replacement| &replacement.paths);
        let is_argument = |path: &Path| {
            kind.layout
                .members_along(path)
                .all(|member| member.input != Input::None)
        };
        let changes = seen
            .changes
            .iter()
            .filter(|change| change.to != Value::Unknown || is_argument(&change.path));
        let field = |change: &upjet_core::Change| FieldChange {
            path: self.field_names([&change.path].into_iter()),
            from: redaction.text(&kind.layout.show(&change.path, &change.from)),
            to: redaction.text(&kind.layout.show(&change.path, &change.to)),
            forces_replacement: forcing
                .iter()
                .any(|path| path.starts_with(&change.path) || change.path.starts_with(path)),
        };
        changes.map(field).collect()
    }
}
