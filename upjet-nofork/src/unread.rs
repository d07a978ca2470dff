//! Arguments that a Read does not return. The state holds whatever was last put there, which is not
//! always true of the resource. Each function here corrects the state for one such case.

use upjet_core::{Desired, Hooks, Kind, Path, Pattern, Purpose, Result, Session, Value, Warning};

use crate::{
    config::Wanted,
    planner::{Planned, Planner},
    probe::{Probe, TypeFacts, is_blank},
    resource::{Resource, Source, spec_fingerprints},
};

/// New values for top-level fields of the state.
pub(crate) type Corrections = Vec<(String, Value)>;

/// The edits of the spec that a deletion honours.
#[derive(Default)]
pub(crate) struct DeletionEdits {
    /// Settings of the delete call itself, such as `force_destroy`. They only need to be in the
    /// state.
    pub local: Corrections,
    /// An update for the others, such as `deletion_protection`, which the backend must be told.
    pub update: Option<Planned>,
}

/// Puts right a state that has just been read, and that came from an importer, the spec or a failed
/// create.
pub(crate) struct Corrector<'a> {
    pub kind: &'a Kind,
    pub hooks: &'a Hooks,
    pub session: &'a dyn Session,
    pub facts: &'a TypeFacts,
    pub desired: &'a Desired,
    pub wanted: &'a Wanted,
    pub resource: &'a mut Resource,
    pub warnings: &'a mut Vec<Warning>,
}

impl Corrector<'_> {
    /// `before` is the state that the Read was given. Returns the
    /// [unverified](upjet_core::Observation::unverified) arguments.
    pub(crate) async fn correct(mut self, before: &Value) -> Result<Vec<Path>> {
        let mut unverified = Vec::new();
        let manages = self.desired.purpose == Purpose::Manage;
        let source = self.resource.source;
        if source == Source::Importer {
            self.forget_importer_guesses(before).await;
        }
        if manages && source != Source::Memory && self.resource.record.is_none() {
            if source == Source::Spec {
                unverified = self.echoes().await?;
            }
            unverified.extend(self.assume_unreadable().await?);
            let warning =
                "the provider does not read this back, so it cannot be compared with the spec";
            let warn = |path: &Path| Warning::at(path.clone(), warning);
            self.warnings.extend(unverified.iter().map(warn));
        }
        if manages && self.resource.incomplete && !self.kind.logical {
            self.forget_unconfirmed().await?;
        }
        Ok(unverified)
    }

    async fn forget_importer_guesses(&mut self, stub: &Value) {
        let guesses = importer_guesses(&self.probe(), stub, &self.wanted.config).await;
        self.clear(&guesses);
        if self.desired.purpose == Purpose::Manage && !guesses.is_empty() {
            // If this plan fails, so does the comparison, which reports it.
            let defaults = defaults(&self.planner(), self.wanted, guesses).await;
            apply(self.kind, self.resource, defaults.unwrap_or_default());
        }
    }

    /// The enforced arguments that force replacement, and that are in the state only because the spec
    /// put them there.
    async fn echoes(&self) -> Result<Vec<Path>> {
        let (probe, config) = (self.probe(), &self.wanted.config);
        let is_in_doubt = |(name, given): &(&String, &Value)| {
            !is_missing(given)
                && !is_missing(self.resource.state().get(name))
                && self.is_enforced(name)
                && !probe.surely_identifies(name)
        };
        let doubted = config.entries().into_iter().flatten().filter(is_in_doubt);
        let doubted: Vec<_> = doubted.map(|(name, _)| name.clone()).collect();
        if doubted.is_empty() {
            return Ok(Vec::new());
        }
        let accepted = match self.planner().accepted(self.desired, self.wanted).await {
            Err(error) if error.is_uncertain() => return Err(error),
            // The comparison fails in the same way, and reports it.
            Err(_) => return Ok(Vec::new()),
            Ok((accepted, _)) => accepted,
        };
        let forcing = probe.forcing_among(&doubted, &accepted.config).await;
        let mut echoes = Vec::new();
        for name in forcing.unwrap_or(doubted) {
            if !probe.confirms(&name).await {
                echoes.push(Path::attribute(&name));
            }
        }
        Ok(echoes)
    }

    fn is_enforced(&self, name: &str) -> bool {
        let path = Path::attribute(name);
        !self.wanted.held.iter().any(|it| it.covers(&path))
    }

    /// Takes the spec's word for the required arguments that only a create can set and that no Read
    /// returns. Nothing could confirm or change them, so the resource would never be up to date. An
    /// optional one, such as a key to encrypt with, may really be missing.
    ///
    /// Returns those that the user still wants enforced. The controller decides whether the object's
    /// past vouches for them.
    async fn assume_unreadable(&mut self) -> Result<Vec<Path>> {
        let (config, state) = (&self.wanted.config, self.resource.state());
        let fields = self.kind.schema.block().fields.iter();
        let required = fields.filter(|(_, it)| it.required).map(|(name, _)| name);
        let unread = required.filter(|it| !is_missing(config.get(it)) && is_missing(state.get(it)));
        let mut names: Vec<_> = unread.cloned().collect();
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let planner = self.planner();
        let planning = async {
            let (wanted, _) = planner.accepted(self.desired, self.wanted).await?;
            // An ignored argument gets its value too, because an update or a delete may need it.
            planner.plan_update(wanted.config, &[]).await
        };
        let planned = match planning.await {
            Err(error) if error.is_uncertain() => return Err(error),
            // The comparison fails in the same way, and reports it.
            Err(_) => return Ok(Vec::new()),
            Ok(planned) => planned,
        };
        let forcing = planner.forcing_paths(&planned);
        names.retain(|name| {
            forcing
                .iter()
                .any(|it| it.starts_with(&Path::attribute(name)))
        });
        if names.is_empty() {
            return Ok(Vec::new());
        }

        let mut assumed = self.resource.instance.clone();
        for name in &names {
            assumed
                .state
                .insert(name, planned.plan.planned.state.get(name).clone());
        }
        assumed.state.forget_unknowns();
        // A Read that knows better takes the value out again.
        let reread = self.session.read(&self.kind.schema, &assumed).await?.state;
        let mut unverified = Vec::new();
        for name in names.into_iter().filter(|it| !is_missing(reread.get(it))) {
            if self.is_enforced(&name) {
                unverified.push(Path::attribute(&name));
            }
            let mut value = reread.get(&name).clone();
            value.forget_unknowns();
            apply(self.kind, self.resource, vec![(name, value)]);
        }
        Ok(unverified)
    }

    /// Makes the next update send the arguments that a failed create may not have sent.
    async fn forget_unconfirmed(&mut self) -> Result<()> {
        let unconfirmed = unconfirmed_arguments(&self.probe(), &self.wanted.config).await;
        if unconfirmed.is_empty() {
            return Ok(());
        }
        let mut former = self.clear(&unconfirmed);
        // An argument that only a create can set was set by this one, or there would be no
        // resource.
        let planned = self
            .planner()
            .plan_update(self.wanted.config.clone(), &[])
            .await?;
        let forcing = self.planner().forcing_paths(&planned);
        former.retain(|(name, _)| {
            let field = Path::attribute(name);
            forcing.iter().any(|path| path.starts_with(&field))
        });
        apply(self.kind, self.resource, former);
        Ok(())
    }

    /// Sets `fields` to null, and returns what they were.
    fn clear(&mut self, fields: &[String]) -> Corrections {
        let state = self.resource.state();
        let former = fields
            .iter()
            .map(|name| (name.clone(), state.get(name).clone()))
            .collect();
        let nulls = fields.iter().map(|name| (name.clone(), Value::Null));
        apply(self.kind, self.resource, nulls.collect());
        former
    }

    fn probe(&self) -> Probe<'_> {
        Probe {
            kind: self.kind,
            session: self.session,
            facts: self.facts,
            desired: self.desired,
            instance: &self.resource.instance,
        }
    }

    fn planner(&self) -> Planner<'_> {
        Planner {
            kind: self.kind,
            hooks: self.hooks,
            session: self.session,
            resource: self.resource,
        }
    }
}

/// Whether `value` is null or empty. A `false` or a 0 counts as a value here, unlike in [`is_blank`].
fn is_missing(value: &Value) -> bool {
    is_blank(value) && value.to_text().is_none_or(|text| text.is_empty())
}

pub(crate) fn apply(kind: &Kind, resource: &mut Resource, corrections: Corrections) {
    let state = &mut resource.instance.state;
    for (name, value) in corrections {
        state.insert(name, value);
    }
    kind.schema.block().complete(state);
}

/// The optional arguments that the importer set in `stub`, and that neither the spec nor a Read
/// says anything about. An importer's `skip_final_snapshot = true` is no observation.
async fn importer_guesses(probe: &Probe<'_>, stub: &Value, config: &Value) -> Vec<String> {
    let state = &probe.instance.state;
    let fields = probe.kind.schema.block().fields.iter();
    let mut guesses: Vec<String> = fields
        .filter(|(name, field)| {
            let imported = stub.get(name);
            field.optional
                && imported.to_text().is_some()
                && imported == state.get(name)
                && config.get(name).is_null()
                && !probe.identifies(name)
        })
        .map(|(name, _)| name.clone())
        .collect();
    if guesses.is_empty() {
        return guesses;
    }
    // The Read may have returned the very value that the importer had set.
    let Some(reread) = probe.read_without(&guesses).await else {
        return Vec::new();
    };
    guesses.retain(|name| reread.get(name).is_null());
    guesses
}

/// The provider's defaults for `fields`, which are null in the state. With those in place, the
/// fields cause no update.
async fn defaults(
    planner: &Planner<'_>,
    wanted: &Wanted,
    fields: Vec<String>,
) -> Result<Corrections> {
    let planned = planner
        .plan_update(wanted.config.clone(), &wanted.held)
        .await?;
    Ok(planned_values(&planned, fields))
}

/// The arguments of a half-made resource that no Read confirms. The create may have failed before
/// it sent them.
async fn unconfirmed_arguments(probe: &Probe<'_>, config: &Value) -> Vec<String> {
    let state = &probe.instance.state;
    let names = config.entries().into_iter().flatten().map(|(name, _)| name);
    let is_candidate = |name: &&String| {
        probe.kind.layout.get(name).is_some()
            && !is_blank(state.get(name))
            && !probe.identifies(name)
    };
    let mut arguments: Vec<String> = names.filter(is_candidate).cloned().collect();
    if arguments.is_empty() {
        return arguments;
    }
    match probe.read_without(&arguments).await {
        Some(reread) => arguments.retain(|name| is_blank(reread.get(name))),
        None => arguments.retain(|name| {
            probe
                .kind
                .layout
                .get(name)
                .is_some_and(|member| member.sensitive)
        }),
    }
    arguments
}

/// What a deletion takes from the spec: the plain arguments that were edited since the last apply,
/// unless they force replacement or say which resource this is.
pub(crate) async fn deletion_edits(
    probe: &Probe<'_>,
    planner: &Planner<'_>,
    wanted: &Wanted,
) -> Result<DeletionEdits> {
    let mut edited = edited_scalars(probe, planner, &wanted.config);
    if edited.is_empty() {
        return Ok(DeletionEdits::default());
    }
    let mut planned = plan_only(planner, wanted, &edited).await?;
    let forcing = planner.forcing_paths(&planned);
    if !forcing.is_empty() {
        edited.retain(|name| !forcing.contains(&Path::attribute(name)));
        planned = plan_only(planner, wanted, &edited).await?;
        if !planner.forcing_paths(&planned).is_empty() {
            return Ok(DeletionEdits::default());
        }
    }

    let mut local = Vec::new();
    let mut needs_update = false;
    for name in edited {
        // A field without which the resource cannot be read is a name, whatever it is called.
        match probe.read_without(std::slice::from_ref(&name)).await {
            Some(reread) if is_blank(reread.get(&name)) => local.push(name),
            Some(_) => needs_update = true,
            None => {
                return Ok(DeletionEdits {
                    local: planned_values(&planned, local),
                    update: None,
                });
            }
        }
    }
    let local = planned_values(&planned, local);
    Ok(DeletionEdits {
        local,
        update: needs_update.then_some(planned),
    })
}

fn edited_scalars(probe: &Probe, planner: &Planner, config: &Value) -> Vec<String> {
    let desired: &Desired = probe.desired;
    // A spec that could not be read is empty, which is no wish to reset every field.
    if desired.purpose != Purpose::Delete || desired.for_provider.children().next().is_none() {
        return Vec::new();
    }
    let state = &probe.instance.state;
    let spec = spec_fingerprints(probe.kind, desired);
    let is_edited = |name: &str| match planner.resource.applied() {
        Some(applied) => spec.differ_at(applied, &Path::attribute(name)),
        None => spec.sets(&Path::attribute(name)),
    };
    let is_scalar = |value: &Value| value.is_null() || value.to_text().is_some();
    let members = probe
        .kind
        .layout
        .members
        .iter()
        .filter(|member| !member.sensitive);
    members
        .map(|member| &member.terraform_name)
        .filter(|name| {
            let wanted = config.get(name);
            wanted != state.get(name)
                && is_scalar(wanted)
                && is_scalar(state.get(name))
                && is_edited(name)
                && !probe.identifies(name)
        })
        .cloned()
        .collect()
}

/// Plans an update in which all arguments but `fields` keep their observed values.
async fn plan_only(planner: &Planner<'_>, wanted: &Wanted, fields: &[String]) -> Result<Planned> {
    let all = planner.kind.schema.block().fields.iter();
    let others = all.filter(|(name, field)| field.is_argument() && !fields.contains(name));
    let held: Vec<_> = others
        .map(|(name, _)| Pattern::from(Path::attribute(name)))
        .collect();
    planner.plan_update(wanted.config.clone(), &held).await
}

fn planned_values(planned: &Planned, fields: Vec<String>) -> Corrections {
    let values = fields.into_iter().map(|name| {
        let value = planned.plan.planned.state.get(&name).clone();
        (name, value)
    });
    values.filter(|(_, value)| value.is_known()).collect()
}
