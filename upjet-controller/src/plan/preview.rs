//! What the controller would do for one object, and how that is found out.

use std::sync::Arc;

use serde_json::Value as Json;
use upjet_core::{
    Desired, Error, Kind, Managed, Observation, Path, Result, Value,
    layout::{self, Input},
    managed::Spec,
};
use upjet_nofork::redaction;

use crate::{
    cluster::provider_configs::ConfigKey,
    controller::Controller,
    kinds::ScopedKind,
    lifecycle::{
        adopted::{Adopted, Missing},
        conditions::{ConditionType, Event, Stage},
        contrast,
        create::CreationGrace,
        decide::{Decision, Verdict, decide},
        facts::{Done, Found},
        late_init::LateInitRun,
        messages::{describe_binding, field_name, field_names, qualified_name, warning_text},
        ownership,
        precheck::Precheck,
        stops,
    },
    reconcile::{
        ConnectContext,
        exit::EarlyExit,
        inputs::Prechecked,
        object::ObjectHandle,
        observer::{Observer, Target},
        passwords,
    },
    scheduler::{Progress, Subscriptions},
};

/// What the controller would do for one object.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Preview {
    /// The object, as `Kind.group namespace/name`.
    pub object: String,
    /// What would happen to its resource.
    pub action: Action,
    /// The fields that differ, or for a create those that are set.
    pub fields: Vec<FieldChange>,
    /// What else a person should know, such as why it fails.
    pub notes: Vec<String>,
}

/// What would happen to a resource.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Nothing.
    #[default]
    Nothing,
    /// It would be created.
    Create,
    /// It would be updated in place.
    Update,
    /// It would be destroyed and created again.
    Replace,
    /// It would have to be replaced, which the controller would refuse.
    Refused,
    /// It would be deleted, as its object is being deleted.
    Delete,
    /// The reconcile would fail.
    Failed,
    /// Nothing yet, but the spec does not mean to us what it means to Go upjet.
    Review,
}

/// One field of a [`Preview`]. Values are text for people, with secrets masked.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FieldChange {
    /// The field's path in the manifest.
    pub path: String,
    /// The live value.
    pub from: String,
    /// The wanted value.
    pub to: String,
    /// The two values, of which long ones are cut down to where they differ.
    pub excerpts: [String; 2],
    /// Changing it replaces the resource.
    pub forces_replacement: bool,
}

/// A preview, and what it means for the previews of other objects.
#[derive(Default)]
pub(super) struct Finding {
    pub preview: Preview,
    /// A reference waits for another object.
    pub is_waiting: bool,
    /// The `atProvider` of a resource that exists and would stay as it is.
    pub at_provider: Option<Json>,
}

/// Takes one object through the first half of a reconcile: inputs, observe and decide.
pub(super) struct DryRun<'a> {
    controller: &'a Controller,
    object: ObjectHandle<'a>,
    subscriptions: Subscriptions<'a>,
}

impl Preview {
    pub(super) fn add_caveats(&mut self, caveats: Vec<String>) {
        if self.action == Action::Nothing && !caveats.is_empty() {
            self.action = Action::Review;
        }
        self.notes.extend(caveats);
    }
}

impl<'a> DryRun<'a> {
    pub(super) fn new(
        controller: &'a Controller,
        kind: &'a ScopedKind,
        object: Arc<Managed>,
    ) -> Self {
        let uid = object.metadata.uid.as_str().into();
        Self {
            controller,
            subscriptions: Subscriptions::new(
                controller.scheduler.dependants(),
                uid,
                Box::default(),
            ),
            object: ObjectHandle::new(kind, &controller.cluster, object),
        }
    }

    pub(super) fn object(&self) -> &ObjectHandle<'a> {
        &self.object
    }

    pub(super) fn subscriptions(&self) -> &Subscriptions<'a> {
        &self.subscriptions
    }

    pub(super) async fn preview(&self) -> Finding {
        let kind = self.object.kind();
        let name = qualified_name(self.object.namespace(), &self.object.get().metadata.name);
        let mut finding = Finding::default();
        finding.preview.object = format!("{}.{} {name}", kind.resource.kind, kind.resource.group);
        let mut notices = Vec::new();
        let filled = self.fill(&mut finding, &mut notices).await;
        let preview = &mut finding.preview;
        if let Err(exit) = filled {
            preview.action = Action::Failed;
            preview
                .notes
                .push(error_of(exit).render(|path| field_name(&kind.kind, path)));
        }
        preview
            .notes
            .extend(notices.into_iter().map(|notice| notice.message));
        finding
    }

    /// `spec.forProvider` as late initialization would leave it.
    pub(super) async fn late_initialized(&self) -> Result<Json> {
        let prechecked = Prechecked::new(&self.object, &self.controller.options)
            .map_err(|failure| failure.error)?;
        let mut observer = self
            .connect(&prechecked, &mut Vec::new())
            .await
            .map_err(error_of)?;
        let observed = observer.observe(&self.object).await.map_err(error_of)?;
        let mut for_provider = prechecked.spec.for_provider;
        for (path, value) in observed.seen.late_init.iter().flatten() {
            self.object
                .kind()
                .kind
                .layout
                .put_in_spec(&mut for_provider, path, value);
        }
        Ok(for_provider)
    }

    async fn fill(&self, finding: &mut Finding, notices: &mut Vec<Event>) -> Result<(), EarlyExit> {
        let preview = &mut finding.preview;
        let kind = &self.object.kind().kind;
        let mut prechecked = Prechecked::new(&self.object, &self.controller.options)?;
        match prechecked.precheck {
            Precheck::Proceed => {}
            Precheck::Pause => {
                preview.notes.push("paused".into());
                return Ok(());
            }
            Precheck::Ignore | Precheck::Orphan | Precheck::Release => return Ok(()),
        }
        if !self.object.get().is_deleting() {
            kind.check_parked(self.object.get())
                .map_err(|error| Stage::Connect.failed(error))?;
            if !self.resolve_references(&mut prechecked.spec, preview) {
                finding.is_waiting = preview.action != Action::Failed;
                return Ok(());
            }
            Adopted::of(self.object.get())
                .map_err(|error| Stage::Initialize.failed(error))?
                .restore(&mut prechecked.spec.for_provider, Missing::Removed);
        }
        let mut observer = self.connect(&prechecked, notices).await?;
        let mut observed = observer.observe(&self.object).await?;
        if let Some(values) = observed
            .seen
            .late_init
            .take()
            .filter(|values| !values.is_empty())
        {
            let fields = field_names(kind, values.iter().map(|(path, _)| path));
            preview
                .notes
                .push(format!("the spec would take the live values of {fields}"));
            observer.client.assume_in_spec(values);
            observed = observer.observe(&self.object).await?;
        }

        // The preview says what the controller would do once it has waited for a new resource.
        let progress = Progress {
            creation_grace: CreationGrace::Over,
            ..Progress::default()
        };
        let assessment = observer.assess(&self.object, &observed, &progress, Done::default());
        let decision = decide(assessment.facts);
        preview.action = action(decision);
        if let (Target::Other, Found::Resource(_), Some(binding)) = (
            observed.target,
            assessment.facts.found,
            observer.state.binding(),
        ) {
            preview.notes.push(format!(
                "the object would let go of {}",
                describe_binding(kind, binding)
            ));
        }
        if decision == Decision::Create {
            observer.prepare_create(&self.object).await?;
            let desired = observer.client.desired();
            preview.fields = arguments(kind, &desired.for_provider, &desired.init_provider);
        } else {
            preview.fields = differences(kind, observer.client.desired(), &observed.seen);
        }
        if let Found::Resource(_) = assessment.facts.found {
            preview.add_caveats(self.lost_keys(&prechecked.spec, &observed.seen).await);
        }
        for warning in observer.client.take_warnings() {
            let text = warning_text(kind, &warning);
            let configs = &self.controller.cluster.configs;
            let is_new_to = |key| configs.first_warning(&key, &text).is_some();
            if !warning.is_about_config || ConfigKey::of(self.object.get()).is_some_and(is_new_to) {
                preview.notes.push(format!("warning: {text}"));
            }
        }
        let Decision::Finish(verdict) = decision else {
            return Ok(());
        };
        if verdict == Verdict::InSync && !ConditionType::Ready.holds(self.object.status()) {
            finding.at_provider = Some(kind.layout.write_status(&observed.seen.state));
        }
        if verdict == Verdict::UpdateForbidden {
            preview.notes.push("the policies forbid an update".into());
        }
        let subject = observer.subject(&self.object, &observed.seen, Some(&assessment));
        if let Some(failure) = stops::failure(subject, verdict) {
            preview
                .notes
                .push(failure.error.render(|path| field_name(kind, path)));
        }
        Ok(())
    }

    /// A note if the connection Secret has keys that this provider would never write again.
    async fn lost_keys(&self, spec: &Spec, seen: &Observation) -> Vec<String> {
        let Some(named) = &spec.write_connection_secret_to_ref else {
            return Vec::new();
        };
        let namespace = self.object.namespace().unwrap_or(&named.namespace);
        let secrets = &self.controller.cluster.secrets;
        let secret = match secrets
            .get(&self.subscriptions, namespace, &named.name)
            .await
        {
            Ok(Some(secret)) => secret,
            Ok(None) => return Vec::new(),
            Err(error) => return vec![format!("cannot check the connection Secret: {error}")],
        };
        let declared = &self.object.kind().kind.settings.connection_details;
        let is_kept = |key: &&str| {
            key.starts_with("attribute.")
                || declared.contains_key(*key)
                || seen.connection_details.expose(key).is_some()
        };
        let keys = secret.data.expose_all().map(|(key, _)| key);
        let lost: Vec<_> = keys.filter(|key| !is_kept(key)).collect();
        if lost.is_empty() {
            return Vec::new();
        }
        vec![format!(
            "the connection Secret's {} would go stale, and be missing for a new object; \
             give `connectionDetails`",
            lost.join(", ")
        )]
    }

    async fn connect(
        &self,
        prechecked: &Prechecked,
        notices: &mut Vec<Event>,
    ) -> Result<Observer<'_>, EarlyExit> {
        let policies = prechecked
            .policies
            .clone()
            .map_err(|error| Stage::Policy.failed(error))?;
        let (object, spec) = (&self.object, &prechecked.spec);
        let secrets = &self.controller.cluster.secrets;
        let missing =
            passwords::missing(object, spec, policies, secrets, &self.subscriptions).await;
        let missing = missing.map_err(|error| Stage::Initialize.failed(error))?;
        for named in &missing {
            let note = format!("{} would be generated", named.describe());
            notices.push(Event::warning("PasswordAssumed", note));
        }
        let context = ConnectContext {
            assumed_passwords: &missing,
            last_credentials: &mut None,
            late_init: LateInitRun::NotSeen,
            notices,
        };
        let reconciler = &self.controller.reconciler;
        let connected = reconciler
            .connect(
                &self.object,
                &self.subscriptions,
                &prechecked.spec,
                policies,
                context,
            )
            .await?;
        let mut observer = connected.observer;
        // The controller may run in another namespace, or with other rights, than this command.
        if let Some(place) = ownership::bound_place(self.object.get(), observer.state.binding())
            && observer.places.is_empty()
            && !self.controller.cluster.places.is_stored().await
        {
            let message = "not checked that the credentials lead to the same account as before: pass the provider's --namespace";
            notices.push(Event::warning("PlaceNotChecked", message));
            observer.places = [place.to_owned()].into();
        }
        Ok(observer)
    }

    /// Resolves the references in `spec`, and returns whether they all did. If one waits for
    /// another object, the provider cannot be asked yet, and `preview` gets what can be said.
    fn resolve_references(&self, spec: &mut Spec, preview: &mut Preview) -> bool {
        let kind = self.object.kind();
        let object = self.object.get();
        let objects = &self.controller.cluster.objects;
        let resolution = objects.resolve_references(kind.id, object, spec, &self.subscriptions);
        preview.notes.extend(resolution.overridden);
        if resolution.errors.is_empty() {
            return true;
        }
        preview.action = match (resolution.unready_target, object.external_name()) {
            (None, _) => Action::Failed,
            (Some(_), None) => Action::Create,
            (Some(_), Some(_)) => Action::Update,
        };
        if preview.action == Action::Create {
            let mut secrets = layout::Secrets::default();
            secrets.optional = true;
            let read = |section| {
                kind.kind
                    .layout
                    .read_spec(section, &secrets)
                    .unwrap_or_default()
            };
            preview.fields = arguments(
                &kind.kind,
                &read(&spec.for_provider),
                &read(&spec.init_provider),
            );
        }
        preview.notes.extend(resolution.errors);
        false
    }
}

pub(super) fn error_of(exit: EarlyExit) -> Error {
    match exit {
        EarlyExit::Failed(failure) => failure.error,
        EarlyExit::Superseded
        | EarlyExit::SpecChanged
        | EarlyExit::Waiting(_)
        | EarlyExit::Gone => Error::new("interrupted"),
    }
}

fn action(decision: Decision) -> Action {
    match decision {
        Decision::Create => Action::Create,
        Decision::Update => Action::Update,
        Decision::Replace => Action::Replace,
        Decision::Delete | Decision::Finish(Verdict::DeletionWaits(_)) => Action::Delete,
        Decision::Finish(Verdict::ReplacementRefused(_)) => Action::Refused,
        Decision::Release
        | Decision::Finish(
            Verdict::InSync
            | Verdict::UpdateForbidden
            | Verdict::AwaitingExistence
            | Verdict::AwaitingAbsence,
        ) => Action::Nothing,
        Decision::Finish(_) => Action::Failed,
    }
}

/// The arguments that a create would be given.
fn arguments(kind: &Kind, for_provider: &Value, init_provider: &Value) -> Vec<FieldChange> {
    let config = upjet_diff::merge(kind.schema.block(), for_provider, init_provider).config;
    let field = |(name, value): (&String, &Value)| {
        let path = Path::attribute(name);
        let [from, to] = [&Value::Null, value].map(|it| kind.layout.show(&path, it));
        FieldChange {
            path: field_name(kind, &path),
            excerpts: [from.clone(), to.clone()],
            from,
            to,
            forces_replacement: false,
        }
    };
    config.entries().into_iter().flatten().map(field).collect()
}

/// The fields that would change, without the outputs that the provider would compute anew.
fn differences(kind: &Kind, desired: &Desired, seen: &Observation) -> Vec<FieldChange> {
    let redaction = redaction::of(kind, desired, &seen.state);
    let forcing = seen
        .replacement
        .as_ref()
        .map(|replacement| &replacement.paths[..])
        .unwrap_or_default();
    let mut fields = Vec::new();
    for change in &seen.changes {
        let path = &change.path;
        let is_argument = kind
            .layout
            .members_along(path)
            .all(|member| member.input != Input::None);
        if change.to == Value::Unknown && !is_argument {
            continue;
        }
        fields.push(FieldChange {
            path: field_name(kind, path),
            from: redaction.text(&kind.layout.show(path, &change.from)),
            to: redaction.text(&kind.layout.show(path, &change.to)),
            excerpts: contrast::sides(kind, &redaction, change),
            forces_replacement: forcing
                .iter()
                .any(|forced| forced.starts_with(path) || path.starts_with(forced)),
        });
    }
    fields
}
