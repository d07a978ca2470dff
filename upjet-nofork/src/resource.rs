//! What a client knows of its resource, and the part of that which must be stored.

use std::collections::BTreeSet;

use upjet_core::{Checkpoint, Desired, Instance, Kind, Origin, Result, Stored, Value, json};
use upjet_state::{Fingerprints, Record};

use crate::probe::TypeFacts;

/// One resource, as a client last saw it.
#[derive(Default)]
pub(crate) struct Resource {
    /// Its state is null if there is no resource.
    pub instance: Instance,
    /// Its external name; empty until it has one.
    pub name: String,
    /// What is stored about it.
    pub record: Option<Record>,
    /// Its create never finished.
    pub incomplete: bool,
    /// Its stored state is lost, and `instance` was pieced together without it. Such a stand-in is
    /// neither cached nor stored, because a restore may still bring back the real one.
    pub is_stand_in: bool,
    pub source: Source,
    /// The [leftovers](crate::leftovers) of its spec.
    pub left_out: BTreeSet<String>,
}

/// Where the state that a Read is given came from. A Read leaves in place the values that it cannot
/// read, so those are only as trustworthy as their source.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Source {
    /// The cache, the record or the status.
    #[default]
    Memory,
    Importer,
    /// The spec, for a resource of which nothing is stored.
    Spec,
}

impl Resource {
    /// What the object and its stored record say, with no state yet.
    pub(crate) fn from_stored(desired: &Desired) -> Self {
        let record = match &desired.stored {
            Stored::Found(json) => Record::parse(json).ok(),
            _ => None,
        };
        let wanted_name = desired.external_name.as_ref();
        let record = record.filter(|record| wanted_name.is_none_or(|name| *name == record.name));
        let name = wanted_name.or(record.as_ref().map(|record| &record.name));
        Self {
            instance: Instance::default(),
            name: name.cloned().unwrap_or_default(),
            incomplete: match &record {
                Some(record) => record.incomplete,
                None => desired.origin == Origin::Interrupted,
            },
            left_out: record.iter().flat_map(|it| it.left_out.clone()).collect(),
            record,
            is_stand_in: false,
            source: Source::Memory,
        }
    }

    pub(crate) fn state(&self) -> &Value {
        &self.instance.state
    }

    /// Whether its record is from a Terraform state file, and none of ours is stored yet.
    pub(crate) fn is_from_terraform(&self) -> bool {
        self.record.as_ref().is_some_and(|record| record.imported)
    }

    /// The fingerprints of the spec at the last successful apply, if they are known.
    pub(crate) fn applied(&self) -> Option<&Fingerprints> {
        self.record.as_ref()?.applied.as_ref()
    }

    /// What to store, unless it is stored already. `matches_spec` says that the resource is as the
    /// user asks.
    pub(crate) fn checkpoint(
        &self,
        kind: &Kind,
        facts: &TypeFacts,
        desired: &Desired,
        matches_spec: bool,
    ) -> Result<Option<Checkpoint>> {
        let state = self.state();
        let mut record = Record::new(&self.name, kind.schema.version(), &self.instance);
        record.incomplete = self.incomplete;
        record.imported_from = self.record.as_ref().and_then(|it| it.imported_from.clone());
        record.left_out.clone_from(&self.left_out);
        record.applied = if matches_spec {
            Some(spec_fingerprints(kind, desired))
        } else {
            self.applied().cloned()
        };
        // Secret inputs count too, because the fingerprint of a weak password would give it away.
        let is_secret = !kind.layout.sensitive_values(state).is_empty()
            || !kind
                .layout
                .sensitive_values(&desired.for_provider)
                .is_empty()
            || record.has_opaque_private();
        let keeps_all = keeps_whole_state(kind);
        let unrebuildable = facts.unrebuildable(state);
        let needs_state = keeps_all || is_secret || !unrebuildable.is_empty();

        if !keeps_all
            && let Some(stored) = &self.record
            && self.differs_only_in_readable(
                kind,
                stored,
                &record,
                needs_state.then_some(&unrebuildable),
            )
        {
            return Ok(None);
        }
        // A state is kept until it is known that nothing in it would be lost.
        if needs_state || facts.has_unknown_fields(state) {
            record.state = Some(json::to_state(state));
        }
        if self.record.as_ref() == Some(&record) {
            return Ok(None);
        }
        Checkpoint::new(&record, is_secret).map(Some)
    }

    /// Whether `stored` says all that `stateless` does and, if `needed` is given, has today's
    /// secrets and today's values of those fields. The next Read brings the rest back, so a change
    /// there is not worth a write.
    fn differs_only_in_readable(
        &self,
        kind: &Kind,
        stored: &Record,
        stateless: &Record,
        needed: Option<&[&str]>,
    ) -> bool {
        let mut rest = stored.clone();
        let stored_state = rest.state.take();
        if rest != *stateless {
            return false;
        }
        let Some(needed) = needed else { return true };
        let Some(Ok(stored_state)) =
            stored_state.map(|json| json::from_state(kind.schema.ty(), &json))
        else {
            return false;
        };
        let state = self.state();
        kind.layout.sensitive_values(&stored_state) == kind.layout.sensitive_values(state)
            && needed
                .iter()
                .all(|name| stored_state.get(name) == state.get(name))
    }
}

/// Whether nothing of this kind's state can be counted on to come back from a Read.
pub(crate) fn keeps_whole_state(kind: &Kind) -> bool {
    kind.logical || kind.settings.persist_state || !kind.schema.block().fields.contains_key("id")
}

/// The fingerprints of what the user asks to have enforced.
pub(crate) fn spec_fingerprints(kind: &Kind, desired: &Desired) -> Fingerprints {
    if desired.ignored.is_empty() {
        return Fingerprints::of(&desired.for_provider);
    }
    let mut enforced = desired.for_provider.clone();
    upjet_diff::hold(
        kind.schema.block(),
        &mut enforced,
        &Value::Null,
        &desired.ignored,
    );
    Fingerprints::of(&enforced)
}
