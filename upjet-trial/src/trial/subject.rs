//! One managed resource of a running example.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value as Json, json};
use upjet_controller::Driven;
use upjet_core::{Kind, Managed, Mode};

use super::guard::Notes;
use crate::{
    Failure, ObjectReport, Step,
    cluster::Cluster,
    example::{Id, Member},
};

const STATE_SECRET_TYPE: &str = "upjet.rs/state";

pub(super) struct Subject {
    pub member: Member,
    /// That of its object, while there is one.
    pub uid: Option<String>,
    pub notes: Arc<Mutex<Notes>>,
    /// Held by its running reconcile.
    pub turn: Arc<tokio::sync::Mutex<()>>,
    /// The Secrets and usages that the controller has made for it.
    pub belongings: Arc<Mutex<Vec<Id>>>,
    /// What the controller has written for it since this was last emptied.
    pub writes: Vec<String>,
    /// The round of the create step in which its resource came to be. Later ones are deleted first.
    pub round: Option<usize>,
    pub passed: Vec<Step>,
    /// It has been given the example's edit.
    pub is_edited: bool,
    /// It has failed a step, or could not take one, and sits out the rest but for the deletion.
    pub is_out: bool,
}

/// An object and its state Secret, as they were.
pub(super) struct Backup {
    pub object: Json,
    state: Vec<(Id, Json)>,
}

impl Subject {
    pub(super) fn new(member: Member) -> Self {
        let notes = Notes {
            parent_fields: member.parent_fields.clone(),
            is_logical: member.kind.kind.logical,
            ..Notes::default()
        };
        Self {
            member,
            uid: None,
            notes: Arc::new(notes.into()),
            turn: Arc::default(),
            belongings: Arc::default(),
            writes: Vec::new(),
            round: None,
            passed: Vec::new(),
            is_edited: false,
            is_out: false,
        }
    }

    pub(super) fn id(&self) -> &Id {
        &self.member.object.id
    }

    pub(super) fn kind(&self) -> &Kind {
        &self.member.kind.kind
    }

    /// Whether its kind has resources that an external name could find.
    pub(super) fn can_be_imported(&self) -> bool {
        self.kind().mode == Mode::Resource && !self.kind().logical
    }

    /// Its object as the controller knows it.
    pub(super) fn known(&self, controller: &Driven) -> Option<Arc<Managed>> {
        controller.get(self.uid.as_ref()?)
    }

    /// Tells the controller how its object now is, or that it is gone.
    pub(super) fn show(
        &mut self,
        controller: &Driven,
        object: Option<&Json>,
    ) -> Result<(), Failure> {
        let uid = object.and_then(|it| it["metadata"]["uid"].as_str());
        if let Some(former) = self.uid.as_deref().filter(|it| Some(*it) != uid) {
            controller.forget(former);
        }
        self.uid = uid.map(str::to_owned);
        let kind = &self.member.kind;
        let shown = object.map(|it| controller.show(kind.position, kind.scope, it));
        let failure = |error| Failure::new(error, "correct the example").of(self.id());
        shown.unwrap_or(Ok(())).map_err(failure)
    }

    /// Tells the controller how its object is in the cluster.
    pub(super) async fn refresh(
        &mut self,
        cluster: &Cluster,
        controller: &Driven,
    ) -> Result<(), Failure> {
        let Some(uid) = &self.uid else {
            return Ok(());
        };
        let object = cluster.find(self.id()).await?;
        let object = object.filter(|it| it["metadata"]["uid"] == **uid);
        self.show(controller, object.as_ref())
    }

    /// Copies its object and its state, and makes its Secrets outlast the object.
    pub(super) async fn back_up(&self, cluster: &Cluster) -> Result<Backup, Failure> {
        let mut backup = Backup {
            object: cluster.get(self.id()).await?,
            state: Vec::new(),
        };
        let belongings = self.belongings.lock().clone();
        for id in belongings.into_iter().filter(Id::is_secret) {
            match cluster.find(&id).await? {
                Some(secret) if secret["type"] == STATE_SECRET_TYPE => {
                    backup.state.push((id, secret))
                }
                // The garbage collector would take it with its owner.
                Some(_) => drop(
                    cluster
                        .merge(&id, json!({"metadata": {"ownerReferences": null}}))
                        .await?,
                ),
                None => {}
            }
        }
        Ok(backup)
    }

    /// Puts the object back with its state, so that it can be deleted.
    pub(super) async fn put_back(
        &self,
        cluster: &Cluster,
        backup: &Backup,
    ) -> Result<Json, Failure> {
        if cluster.find(self.id()).await?.is_some() {
            let other = self.back_up(cluster).await?;
            cluster.remove(self.id()).await?;
            other.drop_state(cluster).await?;
        }
        for (id, secret) in &backup.state {
            cluster.delete(id).await?;
            cluster.restore(id, secret).await?;
        }
        cluster.restore(self.id(), &backup.object).await
    }

    pub(super) fn report(&self) -> ObjectReport {
        let has_passed = |step| self.passed.contains(&step);
        let is_tried = self.kind().mode == Mode::DataSource || self.notes.lock().is_ours;
        ObjectReport {
            object: self.id().to_string(),
            type_name: self.kind().type_name().to_owned(),
            passed: self.passed.clone(),
            is_proven: is_tried
                && !self.is_out
                && has_passed(Step::Reapply)
                && (has_passed(Step::Import) || !self.can_be_imported())
                && has_passed(Step::Delete),
        }
    }
}

impl Backup {
    /// Deletes the state Secret from the cluster.
    pub(super) async fn drop_state(&self, cluster: &Cluster) -> Result<(), Failure> {
        for (id, _) in &self.state {
            cluster.delete(id).await?;
        }
        Ok(())
    }
}
