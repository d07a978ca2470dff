//! Asks the provider what it would change, and judges the answer.

use std::{collections::BTreeSet, time::Duration};

use upjet_core::{
    Desired, Digest, Error, Instance, Observation, Path, Purpose, Replacement, Result, Step, Value,
    layout::Pattern,
};

use super::{NoForkClient, Planned, asked_for, config::Wanted};

/// A plan can depend on the time, so even one for unchanged inputs is made again this often.
const PLAN_LIFETIME: Duration = Duration::from_secs(3600);

/// The inputs that planned no change, and until when to trust that.
type CleanPlan = Option<(Digest, std::time::Instant)>;
type Candidate = (Path, Value);

impl NoForkClient {
    /// Puts the differences of the resource just read in `seen`. Returns what may be remembered if there are none.
    pub(super) async fn compare(
        &mut self,
        desired: &Desired,
        wanted: &Wanted,
        trusted: CleanPlan,
        seen: &mut Observation,
    ) -> CleanPlan {
        let now = tokio::time::Instant::now().into_std();
        let inputs = Digest::of((
            &wanted.config,
            &wanted.held,
            desired.purpose,
            desired.credentials.digest(),
        ));
        let wants_late_init = desired.late_init && !self.incomplete;
        if desired.purpose == Purpose::Delete
            || (trusted.is_some_and(|(known, until)| known == inputs && now < until)
                && !wants_late_init)
        {
            return trusted;
        }
        let judged = match desired.purpose {
            Purpose::Report => Box::pin(self.judge_for_report(wanted, wants_late_init, seen)).await,
            _ => Box::pin(self.judge(desired, wanted, wants_late_init, seen)).await,
        };
        seen.error = judged.err();
        (seen.error.is_none() && seen.changes.is_empty() && seen.replacement.is_none())
            .then_some((inputs, now + PLAN_LIFETIME))
    }

    pub(super) async fn plan_create(&self, wanted: &Wanted) -> Result<Planned> {
        let config = self.validated(wanted.config.clone()).await?;
        let proposed = upjet_diff::proposed_state(self.schema().block(), &Value::Null, &config);
        let plan = self
            .session
            .plan(self.schema(), &Instance::default(), &proposed, &config)
            .await?;
        refuse_lost_keys(&config, &plan.planned.state)?;
        Ok(Planned {
            plan,
            config,
            changes: Vec::new(),
        })
    }

    async fn judge(
        &mut self,
        desired: &Desired,
        wanted: &Wanted,
        late_init: bool,
        seen: &mut Observation,
    ) -> Result<()> {
        // Until the create has finished, what applies at creation only has yet to apply.
        let held = if self.incomplete {
            &[][..]
        } else {
            &wanted.held
        };
        self.validated(wanted.config.clone()).await?;
        let planned = self.plan_update(wanted.config.clone(), held).await?;
        if late_init {
            seen.late_init = Some(self.late_init(wanted, &planned).await?);
        }
        let mut forcing =
            upjet_diff::replacement_paths(self.schema().block(), &self.prior.state, &planned.plan);
        // SDKv2 lists `id` beside the real causes.
        if forcing.len() > 1 {
            forcing.retain(|path| *path != Path::attribute("id"));
        }
        if !planned.changes.is_empty() && !forcing.is_empty() {
            let (now, then) = (
                asked_for(self.kind(), desired),
                self.record
                    .as_ref()
                    .and_then(|record| record.applied.as_ref()),
            );
            let requested =
                then.is_some_and(|then| forcing.iter().any(|path| now.differ_at(then, path)));
            if requested {
                // Nothing is destroyed for a successor that cannot be made.
                self.plan_create(wanted).await?;
            }
            seen.replacement = Some(Replacement::new(forcing, requested));
        }
        seen.changes.clone_from(&planned.changes);
        self.planned = Some(planned);
        Ok(())
    }

    /// Compares only what the spec sets, for one that is merely observed need not be complete or even valid.
    async fn judge_for_report(
        &self,
        wanted: &Wanted,
        late_init: bool,
        seen: &mut Observation,
    ) -> Result<()> {
        let (kind, state) = (self.kind(), &self.prior.state);
        let is_identity =
            |name: &String| kind.settings.external_name.argument.as_ref() == Some(name);
        let (set, unset): (Vec<_>, Vec<_>) = kind
            .schema
            .block()
            .fields
            .keys()
            .partition(|name| !wanted.config.get(name).is_null());
        if !set.iter().all(|name| is_identity(name)) {
            let unset = unset
                .into_iter()
                .filter(|name| kind.schema.block().fields[*name].is_argument());
            let held: Vec<_> = unset
                .map(|name| Pattern::from(Path::attribute(name)))
                .chain(wanted.held.iter().cloned())
                .collect();
            seen.changes = self
                .plan_update(wanted.config.clone(), &held)
                .await?
                .changes;
            seen.changes.retain(|change| {
                set.iter()
                    .any(|name| change.path.starts_with(&Path::attribute(*name)))
                    && change.to.is_known()
            });
        }
        if late_init {
            // The values are there to be taken over later, so the required ones are wanted in either mode.
            let arguments = upjet_diff::arguments(kind, state);
            let mut complete = Wanted {
                config: wanted.config.clone(),
                held: wanted.held.clone(),
            };
            let mut values = Vec::new();
            for (name, value) in arguments.entries().into_iter().flatten() {
                if wanted.config.get(name).is_null()
                    && kind.layout.get(name).is_some_and(|it| it.required)
                {
                    complete.config.insert(name, value.clone());
                    values.push((Path::attribute(name), value.clone()));
                }
            }
            if let Ok(planned) = self
                .plan_update(complete.config.clone(), &complete.held)
                .await
            {
                values.extend(self.late_init(&complete, &planned).await?);
                seen.late_init = Some(values);
            }
        }
        Ok(())
    }

    async fn plan_update(&self, mut config: Value, held: &[Pattern]) -> Result<Planned> {
        let (kind, prior) = (self.kind(), &self.prior.state);
        let block = kind.schema.block();
        upjet_diff::hold(block, &mut config, prior, held);
        upjet_diff::keep_equal_json(&mut config, prior, &kind.settings.json_fields);
        block.complete(&mut config);
        let proposed = upjet_diff::proposed_state(block, prior, &config);
        let plan = self
            .session
            .plan(self.schema(), &self.prior, &proposed, &config)
            .await?;
        refuse_lost_keys(&config, &plan.planned.state)?;
        let mut changes = upjet_diff::changes(block, prior, &plan.planned.state);
        upjet_diff::filter(block, &mut changes, &config, held);
        let count = changes.len();
        (kind.hooks.custom_diff)(&mut changes, prior, &config)?;
        if changes.len() < count {
            upjet_diff::drop_consequences(block, &mut changes, &config);
        }
        Ok(Planned {
            plan,
            config,
            changes,
        })
    }

    async fn validated(&self, mut config: Value) -> Result<Value> {
        self.schema().block().complete(&mut config);
        self.session
            .validate(self.schema(), &config)
            .await
            .map(|()| config)
    }

    /// The candidates that the provider accepts and that add no change. They are tried together, then in halves.
    async fn late_init(&self, wanted: &Wanted, baseline: &Planned) -> Result<Vec<Candidate>> {
        let candidates = upjet_diff::late_init_candidates(
            self.kind(),
            &wanted.config,
            &self.prior.state,
            &wanted.held,
            &baseline.changes,
        );
        let differing: BTreeSet<_> = baseline
            .changes
            .iter()
            .map(|change| &change.path[..])
            .collect();
        // A block that was to be removed whole is better kept, even if a secret or a zero inside it still differs.
        let differed =
            |path: &Path| (1..=path.len()).any(|depth| differing.contains(&path[..depth]));
        let (mut config, mut kept) = (wanted.config.clone(), Vec::new());
        let mut batches = vec![&candidates[..]];
        while let Some(batch) = batches.pop().filter(|batch| !batch.is_empty()) {
            let mut trial = config.clone();
            batch
                .iter()
                .for_each(|(path, value)| _ = trial.put(path, value.clone()));
            let planned = async {
                self.validated(trial.clone()).await?;
                self.plan_update(trial.clone(), &wanted.held).await
            };
            match planned.await {
                Ok(planned) if planned.changes.iter().all(|change| differed(&change.path)) => {
                    config = trial;
                    kept.extend_from_slice(batch);
                }
                // A dead plugin says nothing about the values, and skipping them would wipe what they protect.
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

/// SDKv2 keeps a map's length under the key `%`, and plans as if an entry with that key had not been asked for.
fn refuse_lost_keys(config: &Value, planned: &Value) -> Result<()> {
    let below = |step: Step, config| {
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
            .try_for_each(|(name, member)| below(Step::Attribute(name.clone()), member)),
        (Value::List(items), _) => items
            .iter()
            .enumerate()
            .try_for_each(|(at, item)| below(Step::Index(at), item)),
        _ => Ok(()),
    }
}
