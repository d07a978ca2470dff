//! One kind for each way in which a resource can be known and managed.

use std::sync::Arc;

use upjet_core::{
    Block, Catalog, Field, Hooks, Kind, Mode, Schema, Settings, Type,
    settings::{ExternalName, LookupQuery, Reference},
};

use super::{external::AuthorsClient, faults::Io};
use crate::{Backend, Served};

pub(super) const KIND: &str = "Thing";
/// The kind that a [`Model::Referring`] object takes its size from.
pub(super) const TARGET_KIND: &str = "Size";
const TARGET_TYPE: &str = "cloud_size";
const LOOKUP: &str = "cloud_things";

/// The sort of resource that a simulation is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Model {
    /// The cloud chooses the ID.
    Assigned,
    /// As `Assigned`, and a data source can find the resource.
    Lookup,
    /// The object's name is the ID.
    Named,
    /// It exists only in its state.
    Logical,
    /// As `Logical`, with a generated secret.
    LogicalSecret,
    /// As `Named`, with a password that cannot be read back.
    SecretInput,
    /// As `Assigned`, with a key that only the create returns.
    SecretOutput,
    /// As `SecretOutput`, through an author's own client that passes timeouts on with `?`.
    External,
    /// As `Named`, but the settings do not know whether the name is the ID.
    Uncertain,
    /// As `Assigned`, with a size that a reference takes from another object.
    Referring,
}

impl Model {
    pub(super) const ALL: [Self; 10] = [
        Self::Assigned,
        Self::Lookup,
        Self::Named,
        Self::Logical,
        Self::LogicalSecret,
        Self::SecretInput,
        Self::SecretOutput,
        Self::External,
        Self::Uncertain,
        Self::Referring,
    ];

    /// Those that a Terraform provider serves.
    pub(super) fn of_providers() -> impl Iterator<Item = Self> {
        Self::ALL
            .into_iter()
            .filter(|model| *model != Self::External)
    }

    pub(super) fn is_logical(self) -> bool {
        matches!(self, Self::Logical | Self::LogicalSecret)
    }

    pub(super) fn is_named(self) -> bool {
        matches!(self, Self::Named | Self::SecretInput | Self::Uncertain)
    }

    pub(super) fn has_key(self) -> bool {
        matches!(
            self,
            Self::LogicalSecret | Self::SecretOutput | Self::External
        )
    }

    pub(super) fn has_password(self) -> bool {
        self == Self::SecretInput
    }

    pub(super) fn settings(self) -> Settings {
        let mut settings = Settings::new().group("cloud").kind(KIND);
        if self.is_logical() {
            settings = settings.logical(true);
        }
        if self.is_named() {
            settings = settings.external_name(ExternalName::argument("name"));
        }
        settings.external_name.uncertain = self == Self::Uncertain;
        match self {
            Self::Lookup => settings.lookup(LookupQuery::new(LOOKUP, "id")),
            Self::Referring => settings.reference("size", Reference::to(TARGET_TYPE)),
            _ => settings,
        }
    }

    /// The schema of this kind. `size` can be updated, and `zone` only replaced.
    pub(super) fn schema(self, version: i64) -> Schema {
        let mut block = Block::new()
            .field("id", Field::computed(Type::String))
            .field("size", Field::required(Type::String))
            .field("zone", Field::required(Type::String))
            .field("tier", Field::optional(Type::String));
        if self.is_named() {
            block = block.field("name", Field::required(Type::String));
        }
        if self.has_password() {
            block = block.field("password", Field::optional(Type::String).sensitive());
        }
        if self.has_key() {
            block = block.field("key", Field::computed(Type::String).sensitive());
        }
        Schema::new("cloud_thing", version, block)
    }

    /// The catalog of this kind, and of the one that it refers to.
    pub(super) fn catalog(self, schema_version: i64, settings: Settings, hooks: Hooks) -> Catalog {
        let kind = |schema, settings, hooks| {
            Arc::new(
                Kind::new(Mode::Resource, Arc::new(schema), settings, hooks).expect("a valid kind"),
            )
        };
        let mut kinds = vec![kind(self.schema(schema_version), settings, hooks)];
        if self == Self::Referring {
            let settings = Settings::new().group("cloud").kind(TARGET_KIND);
            kinds.push(kind(only_an_id(TARGET_TYPE), settings, Hooks::default()));
        }
        Catalog::new("provider-test", "test.example.org", kinds).expect("a valid catalog")
    }
}

pub(super) fn served(catalog: &Catalog, io: &Io) -> Served {
    let backend = |_: &Kind| match io.world.model {
        Model::External => Backend::External(Arc::new(AuthorsClient::new(io.clone()))),
        _ => Backend::Terraform(Arc::new(io.clone())),
    };
    let lookups = [(LOOKUP.into(), Arc::new(only_an_id(LOOKUP)))];
    Served::new(catalog.clone(), backend).with_lookup_schemas(lookups.into())
}

fn only_an_id(type_name: &str) -> Schema {
    Schema::new(
        type_name,
        0,
        Block::new().field("id", Field::computed(Type::String)),
    )
}
