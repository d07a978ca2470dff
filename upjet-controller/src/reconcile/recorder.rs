//! Stores what an observation found out: the binding, the name, the checkpoint and late values.

use upjet_core::{Error, Observation, Path, Value, managed::annotation};
use upjet_state::Binding;

use super::{
    binder,
    exit::EarlyExit,
    learnt,
    object::{ObjectHandle, annotations_patch},
    observer::{Observed, Observer, Target},
};
use crate::{
    cluster::{Cluster, api::MANAGER},
    lifecycle::{
        conditions::{Event, Stage},
        late_init::LateInitRun,
        letting_go,
        record::{self, Annotations},
    },
    scheduler::Progress,
};

pub(super) struct Recorder<'r, 'a> {
    pub object: &'r mut ObjectHandle<'a>,
    pub observer: &'r mut Observer<'a>,
    pub progress: &'r mut Progress,
    pub events: &'r mut Vec<Event>,
    pub cluster: &'a Cluster,
}

/// Whether `seen`, or the `binding` that goes with it, holds anything that is not stored.
pub(super) fn is_needed(
    object: &ObjectHandle,
    observer: &Observer,
    seen: &Observation,
    binding: Option<&Binding>,
) -> bool {
    let state = &observer.state;
    let needs_binding = binding.is_some_and(|binding| {
        state.binding() != Some(binding)
            || state.is_annotation_behind()
            || lacks_place(object, binding)
    });
    let has_late_values = seen.late_init.iter().flatten().next().is_some();
    needs_binding
        || seen.checkpoint.is_some()
        || has_late_values
        || !annotations_for(object, observer, seen).is_empty()
}

impl Recorder<'_, '_> {
    /// Takes what it stores out of `observed`.
    pub(super) async fn record(
        mut self,
        observed: &mut Observed,
        mut binding: Option<Binding>,
    ) -> Result<(), EarlyExit> {
        if let Some(binding) = &mut binding
            && lacks_place(self.object, binding)
        {
            binding.place = binder::confirm(self.cluster, self.observer, None).await?;
        }
        let annotations = self.store_state(observed, binding.clone()).await?;
        let late_init = observed.seen.late_init.take();
        let generation = self.object.generation();
        self.write(&annotations, late_init.as_deref().unwrap_or_default())
            .await?;

        if let (Some(former), Some(new)) = (self.observer.state.binding(), &binding) {
            self.events.extend(letting_go::on_rebinding(
                &self.object.kind().kind,
                former,
                new,
            ));
        }
        if observed.target == Target::Other {
            observed.target = Target::Own;
            self.progress.update_loop = None;
        }
        if late_init.is_some() {
            self.progress.late_init = LateInitRun::Stored;
            self.observer.client.want_late_init(false);
        }
        if self.object.generation() != generation {
            return Err(EarlyExit::SpecChanged);
        }
        // An admission webhook that undoes our annotations must not make us spin.
        if !annotations.are_on(self.object.get()) {
            let error = Error::new("the API server did not keep the annotations");
            return Err(Stage::Store.failed(error).into());
        }
        Ok(self.observer.state.load(self.object).await?)
    }

    /// Writes the state Secret if there is need. Returns the annotations that must follow.
    async fn store_state(
        &mut self,
        observed: &mut Observed,
        binding: Option<Binding>,
    ) -> Result<Annotations, EarlyExit> {
        let mut annotations = annotations_for(self.object, self.observer, &observed.seen);
        let checkpoint = observed.seen.checkpoint.take();
        if binding.is_none() && checkpoint.is_none() {
            return Ok(annotations);
        }
        let state = &self.observer.state;
        let mut envelope = state.envelope_for(self.object, checkpoint.as_ref()).await?;
        if observed.target == Target::Other {
            envelope = envelope.without_state();
        }
        envelope.binding = binding.or(envelope.binding);
        let text = match &checkpoint {
            Some(checkpoint) => state.write(self.object, &envelope, checkpoint).await?,
            None => envelope.to_json(),
        };
        annotations.set(annotation::STATE, text);
        Ok(annotations)
    }

    /// Writes `annotations`, and puts `late_values` in the spec, in one request.
    async fn write(
        &mut self,
        annotations: &Annotations,
        late_values: &[(Path, Value)],
    ) -> Result<(), EarlyExit> {
        let patch = if !late_values.is_empty() {
            learnt::late_init_patch(self.object, annotations.clone(), late_values)?
        } else if annotations.are_on(self.object.get()) {
            return Ok(());
        } else {
            annotations_patch(annotations)
        };
        Ok(self.object.patch(MANAGER, patch).await?)
    }
}

fn annotations_for(object: &ObjectHandle, observer: &Observer, seen: &Observation) -> Annotations {
    let asked = observer.client.desired().external_name.as_deref();
    let name = seen.external_name.as_deref().or(asked);
    let now = observer.clock.now();
    record::after_observation(
        &object.kind().kind,
        object.get(),
        observer.policies,
        name,
        seen,
        now,
    )
}

fn lacks_place(object: &ObjectHandle, binding: &Binding) -> bool {
    binding.place.is_none() && !object.kind().kind.logical
}
