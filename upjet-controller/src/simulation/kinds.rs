//! One kind for each way in which a resource can be known.

use std::sync::Arc;

use upjet_core::{
    Block, Catalog, Field, Hooks, Kind, Mode, Schema, Settings, Type,
    settings::{ExternalName, LookupQuery},
};

use super::faults::Io;
use crate::{Backend, Served};

pub(super) const KIND: &str = "Thing";
const LOOKUP: &str = "cloud_things";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Identity {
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
}

impl Identity {
    pub(super) const ALL: [Self; 7] = [
        Self::Assigned,
        Self::Lookup,
        Self::Named,
        Self::Logical,
        Self::LogicalSecret,
        Self::SecretInput,
        Self::SecretOutput,
    ];

    pub(super) fn is_logical(self) -> bool {
        matches!(self, Self::Logical | Self::LogicalSecret)
    }

    pub(super) fn is_named(self) -> bool {
        matches!(self, Self::Named | Self::SecretInput)
    }

    pub(super) fn has_key(self) -> bool {
        matches!(self, Self::LogicalSecret | Self::SecretOutput)
    }

    pub(super) fn has_password(self) -> bool {
        self == Self::SecretInput
    }

    pub(super) fn settings(self) -> Settings {
        let settings = Settings::new()
            .group("cloud")
            .kind(KIND)
            .logical(self.is_logical());
        match self {
            Self::Lookup => settings.lookup(LookupQuery::new(LOOKUP, "id")),
            _ if self.is_named() => settings.external_name(ExternalName::argument("name")),
            _ => settings,
        }
    }

    /// The catalog of this one kind. `size` can be updated, and `zone` only replaced.
    pub(super) fn catalog(self, schema_version: i64, settings: Settings, hooks: Hooks) -> Catalog {
        let fields = [
            ("id", Field::computed(Type::String), true),
            ("size", Field::required(Type::String), true),
            ("zone", Field::required(Type::String), true),
            ("name", Field::required(Type::String), self.is_named()),
            (
                "password",
                Field::optional(Type::String).sensitive(),
                self.has_password(),
            ),
            (
                "key",
                Field::computed(Type::String).sensitive(),
                self.has_key(),
            ),
        ];
        let present = fields.into_iter().filter(|(.., present)| *present);
        let block = present.fold(Block::new(), |block, (name, field, _)| {
            block.field(name, field)
        });
        let schema = Arc::new(Schema::new("cloud_thing", schema_version, block));
        let kind = Kind::new(Mode::Resource, schema, settings, hooks).expect("a valid kind");
        Catalog::new("provider-test", "test.example.org", vec![Arc::new(kind)])
            .expect("a valid catalog")
    }
}

pub(super) fn served(catalog: &Catalog, io: &Io) -> Served {
    let lookup = Schema::new(
        LOOKUP,
        0,
        Block::new().field("id", Field::computed(Type::String)),
    );
    Served::new(catalog.clone(), |_| {
        Backend::Terraform(Arc::new(io.clone()))
    })
    .with_lookup_schemas([(LOOKUP.into(), Arc::new(lookup))].into())
}
