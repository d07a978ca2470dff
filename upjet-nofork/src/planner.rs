//! Asks the provider what it would change.

use std::collections::BTreeSet;

use upjet_core::{
    Change, Desired, Error, Hooks, Instance, Kind, Observation, Path, Plan, Replacement, Result,
    Session, Step, Value,
    layout::{Input, Pattern},
};

use crate::{
    config::Wanted,
    imported,
    leftovers::Past,
    resource::{Resource, spec_fingerprints},
};

/// Plans for one resource, as it was just read.
pub(crate) struct Planner<'a> {
    pub kind: &'a Kind,
    pub hooks: &'a Hooks,
    pub session: &'a dyn Session,
    pub resource: &'a Resource,
}

/// A plan, with the configuration that it was made for and the changes that count.
pub(crate) struct Planned {
    pub plan: Plan,
    pub config: Value,
    pub changes: Vec<Change>,
}

/// An observed value that late initialization may copy into the spec.
type Candidate = (Path, Value);

impl Planner<'_> {
    pub(crate) async fn plan_create(&self, wanted: &Wanted) -> Result<Planned> {
        let schema = &self.kind.schema;
        let config = self.validated(wanted.config.clone()).await?;
        let proposed = upjet_diff::proposed_state(schema.block(), &Value::Null, &config);
        let plan = self
            .session
            .plan(schema, &Instance::default(), &proposed, &config)
            .await?;
        refuse_lost_keys(&config, &plan.planned.state)?;
        Ok(Planned {
            plan,
            config,
            changes: Vec::new(),
        })
    }

    /// Plans the way to `config`, in which the `held` fields keep their observed values. So do
    /// those whose change the author's hook drops, or another update would carry it along.
    pub(crate) async fn plan_update(&self, config: Value, held: &[Pattern]) -> Result<Planned> {
        let (planned, dropped) = self.plan_as_given(config.clone(), held).await?;
        if dropped.is_empty() || planned.changes.is_empty() {
            return Ok(planned);
        }
        let held = [held, &dropped].concat();
        Ok(Box::pin(self.plan_as_given(config, &held)).await?.0)
    }

    /// Also returns the arguments whose change the author's hook has dropped.
    async fn plan_as_given(
        &self,
        mut config: Value,
        held: &[Pattern],
    ) -> Result<(Planned, Vec<Pattern>)> {
        let schema = &self.kind.schema;
        let block = schema.block();
        let prior = self.resource.state();
        upjet_diff::hold(block, &mut config, prior, held);
        upjet_diff::keep_equal_json(&mut config, prior, &self.kind.settings.json_fields);
        block.complete(&mut config);
        let proposed = upjet_diff::proposed_state(block, prior, &config);
        let plan = self
            .session
            .plan(schema, &self.resource.instance, &proposed, &config)
            .await?;
        refuse_lost_keys(&config, &plan.planned.state)?;

        let mut changes = upjet_diff::changes(block, prior, &plan.planned.state);
        upjet_diff::filter(block, &mut changes, &config, held);
        let count = changes.len();
        let is_argument = |path: &Path| {
            let mut members = self.kind.layout.members_along(path);
            members.all(|member| member.input != Input::None)
        };
        let asked = changes
            .iter()
            .filter(|it| it.to.is_known() && is_argument(&it.path));
        let mut dropped: BTreeSet<_> = asked.map(|change| change.path.clone()).collect();
        self.hooks.custom_diff(&mut changes, prior, &config)?;
        for change in &changes {
            dropped.remove(&change.path);
        }
        if changes.len() < count {
            upjet_diff::drop_consequences(block, &mut changes, &config);
        }
        let planned = Planned {
            plan,
            config,
            changes,
        };
        Ok((planned, dropped.into_iter().map(Pattern::from).collect()))
    }

    /// `wanted` as the provider accepts it, without the leftovers of Go upjet, and their names.
    pub(crate) async fn accepted(
        &self,
        desired: &Desired,
        wanted: &Wanted,
    ) -> Result<(Wanted, BTreeSet<String>)> {
        let past = Past {
            spec: &spec_fingerprints(self.kind, desired),
            applied: self.resource.applied(),
            left_out: &self.resource.left_out,
        };
        let unset = past.unset_collections(&desired.object, &wanted.config);
        let mut left_out: BTreeSet<_> = unset.iter().map(Path::to_string).collect();
        let mut config = wanted.config.clone();
        for path in &unset {
            config.put(path, Value::Null);
        }
        while let Err(refusal) = self.validated(config.clone()).await {
            let block = self.kind.schema.block();
            let redundant =
                past.redundant_argument(block, &config, self.resource.state(), &refusal);
            let name = redundant.ok_or(refusal)?;
            config.insert(name, Value::Null);
            left_out.insert(name.into());
        }
        let held = wanted.held.iter().cloned();
        let held = held.chain(unset.into_iter().map(Pattern::from)).collect();
        Ok((Wanted { config, held }, left_out))
    }

    /// Puts in `seen` what an update would change, and returns the plan of that update. `wanted`
    /// must be [accepted](Self::accepted).
    pub(crate) async fn compare(
        &self,
        desired: &Desired,
        wanted: &Wanted,
        late_init: bool,
        seen: &mut Observation,
    ) -> Result<Planned> {
        // Until the create has finished, the fields that apply only at creation have yet to apply.
        let held = if self.resource.incomplete {
            &[][..]
        } else {
            &wanted.held
        };
        let planned = self.plan_update(wanted.config.clone(), held).await?;
        let spec = spec_fingerprints(self.kind, desired);
        let applied = self.resource.applied();
        if self.resource.is_from_terraform() {
            imported::refuse_digests(&wanted.config, &planned.changes)?;
        }
        if late_init {
            let mut candidates = self.late_init_candidates(wanted, &planned);
            if self.resource.is_from_terraform() {
                candidates.extend(imported::empty_texts(
                    self.kind,
                    &wanted.config,
                    &planned.changes,
                ));
            }
            // A field that the user has taken out of the spec must not be put back.
            candidates
                .retain(|(path, _)| !applied.is_some_and(|applied| spec.differ_at(applied, path)));
            seen.late_init = Some(self.harmless(&candidates, wanted, &planned).await?);
        }
        let forcing = self.forcing_paths(&planned);
        if !forcing.is_empty() {
            let was_edited = |path: &Path| {
                let Some(applied) = applied else { return false };
                if desired.removals_are_edits {
                    return spec.differ_at(applied, path);
                }
                // A collection changes when it loses a member, so only a single value is proof.
                wanted.config.at(path).to_text().is_some() && spec.adds_at(applied, path)
            };
            let replacement = self.replacement(forcing, &planned.changes, was_edited);
            if replacement.requested || replacement.renewal {
                // Nothing may be destroyed for a successor that cannot be made, and a create gets
                // the leftovers too.
                let whole = Wanted::new(self.kind, self.hooks, desired)?;
                self.plan_create(&whole).await?;
            }
            seen.replacement = Some(replacement);
        }
        seen.changes.clone_from(&planned.changes);
        Ok(planned)
    }

    /// Compares only the fields that the spec sets. The spec of a resource that is only observed
    /// need not be complete, or even valid.
    pub(crate) async fn compare_set_fields(
        &self,
        wanted: &Wanted,
        late_init: bool,
        seen: &mut Observation,
    ) -> Result<()> {
        let fields = &self.kind.schema.block().fields;
        let name_argument = self.kind.settings.external_name.argument.as_ref();
        let (set, unset): (Vec<_>, Vec<_>) = fields
            .keys()
            .partition(|name| !wanted.config.get(name).is_null());
        if set.iter().any(|name| Some(*name) != name_argument) {
            let held: Vec<_> = unset
                .into_iter()
                .filter(|name| fields[*name].is_argument())
                .map(|name| Pattern::from(Path::attribute(name)))
                .chain(wanted.held.iter().cloned())
                .collect();
            let is_set = |path: &Path| {
                set.iter()
                    .any(|name| path.starts_with(&Path::attribute(*name)))
            };
            seen.changes = self
                .plan_update(wanted.config.clone(), &held)
                .await?
                .changes;
            seen.changes
                .retain(|change| is_set(&change.path) && change.to.is_known());
        }
        if late_init {
            seen.late_init = self.late_init_of_partial_spec(wanted).await?;
        }
        Ok(())
    }

    /// The values for a spec that may lack required arguments. Those are always copied, so that
    /// the object can later be switched to managing the resource.
    async fn late_init_of_partial_spec(&self, wanted: &Wanted) -> Result<Option<Vec<Candidate>>> {
        let arguments = upjet_diff::arguments(self.kind, self.hooks, self.resource.state());
        let mut complete = Wanted {
            config: wanted.config.clone(),
            held: wanted.held.clone(),
        };
        let mut values = Vec::new();
        for (name, value) in arguments.entries().into_iter().flatten() {
            let is_required = self
                .kind
                .layout
                .get(name)
                .is_some_and(|member| member.required);
            if is_required && wanted.config.get(name).is_null() {
                complete.config.insert(name, value.clone());
                values.push((Path::attribute(name), value.clone()));
            }
        }
        let Ok(planned) = self
            .plan_update(complete.config.clone(), &complete.held)
            .await
        else {
            return Ok(None);
        };
        let candidates = self.late_init_candidates(&complete, &planned);
        values.extend(self.harmless(&candidates, &complete, &planned).await?);
        Ok(Some(values))
    }

    /// The changed fields that an update in place cannot change.
    pub(crate) fn forcing_paths(&self, planned: &Planned) -> Vec<Path> {
        if planned.changes.is_empty() {
            return Vec::new();
        }
        let block = self.kind.schema.block();
        let mut forcing =
            upjet_diff::replacement_paths(block, self.resource.state(), &planned.plan);
        // SDKv2 lists `id` beside the real causes.
        if forcing.len() > 1 {
            forcing.retain(|path| *path != Path::attribute("id"));
        }
        forcing
    }

    /// Says what made the `forcing` fields change.
    fn replacement(
        &self,
        forcing: Vec<Path>,
        changes: &[Change],
        was_edited: impl Fn(&Path) -> bool,
    ) -> Replacement {
        let is_output = |path: &Path| {
            self.kind
                .layout
                .members_along(path)
                .any(|member| member.input == Input::None)
        };
        // A provider forces an output anew for a reason of its own, or because of some argument.
        let only_outputs_force =
            forcing.iter().all(is_output) && forcing != [Path::attribute("id")];
        let changed_arguments: Vec<_> = changes
            .iter()
            .filter(|change| change.to.is_known() && !is_output(&change.path))
            .map(|change| &change.path)
            .collect();
        let requested = forcing.iter().any(&was_edited)
            || (only_outputs_force && changed_arguments.iter().any(|path| was_edited(path)));
        let mut replacement = Replacement::new(forcing, requested);
        replacement.renewal = only_outputs_force && changed_arguments.is_empty();
        replacement
    }

    async fn validated(&self, mut config: Value) -> Result<Value> {
        self.kind.schema.block().complete(&mut config);
        self.session.validate(&self.kind.schema, &config).await?;
        Ok(config)
    }

    fn late_init_candidates(&self, wanted: &Wanted, baseline: &Planned) -> Vec<Candidate> {
        upjet_diff::late_init_candidates(
            self.kind,
            self.hooks,
            &wanted.config,
            self.resource.state(),
            &wanted.held,
            &baseline.changes,
        )
    }

    /// The candidates that the provider accepts, that add no change to `baseline`, and in which
    /// nothing forces replacement. They are tried together, and then in halves.
    async fn harmless(
        &self,
        candidates: &[Candidate],
        wanted: &Wanted,
        baseline: &Planned,
    ) -> Result<Vec<Candidate>> {
        let differing: BTreeSet<_> = baseline
            .changes
            .iter()
            .map(|change| &change.path[..])
            .collect();
        // A block that was to be removed whole is better kept, even if a secret or a zero inside
        // it still differs.
        let differed_before = |change: &Change| {
            (1..=change.path.len()).any(|depth| differing.contains(&change.path[..depth]))
        };
        let mut config = wanted.config.clone();
        let mut kept = Vec::new();
        let mut batches = vec![candidates];
        while let Some(batch) = batches.pop().filter(|batch| !batch.is_empty()) {
            let mut trial = config.clone();
            for (path, value) in batch {
                trial.put(path, value.clone());
            }
            let planned = async {
                self.validated(trial.clone()).await?;
                self.plan_update(trial.clone(), &wanted.held).await
            };
            // In the spec, such a value would count as the user's edit, and so allow a replacement.
            let forces_replacement = |planned: &Planned| {
                let is_copied = |it: &Path| batch.iter().any(|(path, _)| it.starts_with(path));
                self.forcing_paths(planned).iter().any(is_copied)
            };
            match planned.await {
                Ok(planned)
                    if planned.changes.iter().all(differed_before)
                        && !forces_replacement(&planned) =>
                {
                    config = trial;
                    kept.extend_from_slice(batch);
                }
                // A dead plugin says nothing about the values, and skipping them would let the
                // next update wipe them.
                Err(error) if error.is_uncertain() => return Err(error),
                _ if batch.len() > 1 => {
                    let (first, second) = batch.split_at(batch.len() / 2);
                    batches.extend([second, first]);
                }
                _ => {}
            }
        }
        Ok(kept)
    }
}

/// Fails if `config` has a map with the key `%` that `planned` lacks. SDKv2 keeps a map's length
/// under that key, and plans as if the entry had not been asked for.
fn refuse_lost_keys(config: &Value, planned: &Value) -> Result<()> {
    let check_below = |step: Step, config| {
        refuse_lost_keys(config, planned.step(&step)).map_err(|error| error.under(step))
    };
    match (config, planned) {
        (_, Value::Unknown) => Ok(()),
        (Value::Map(_), _) if !config.get("%").is_null() && planned.get("%").is_null() => Err(
            Error::new("the Terraform provider cannot set the key `%` for this type; use another"),
        ),
        (Value::Object(members), Value::Object(_)) => members
            .iter()
            .filter(|(_, member)| member.children().next().is_some())
            .try_for_each(|(name, member)| check_below(Step::Attribute(name.clone()), member)),
        (Value::List(items), _) => items
            .iter()
            .enumerate()
            .try_for_each(|(index, item)| check_below(Step::Index(index), item)),
        _ => Ok(()),
    }
}
