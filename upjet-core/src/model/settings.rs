//! What an author says about one kind, in `provider.yaml` or from
//! [`Terraformed::settings`](crate::Terraformed).
//!
//! Fields are named by their Terraform names, joined by dots and without indices: `rule.port`.

mod hooks;
mod shape;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value as Json;

pub use self::shape::{Appears, FieldSettings, Held, Namespaced};
#[doc(inline)]
pub use crate::versions::Version;
use crate::{Hooks, Template, Type, versions::Admission};

/// The prefixes of the plugins whose resources exist only in their state.
const LOGICAL_PLUGINS: [&str; 4] = ["random_", "tls_", "time_", "null_"];

/// The settings of one kind. All have defaults.
///
/// Set them with the methods, or assign to a field that has none.
///
/// ```
/// # use upjet_core::{Settings, settings::{ExternalName, Reference}};
/// let id = "{{ .parameters.role }}:{{ .external_name }}".parse()?;
/// let settings = Settings::new()
///     .group("iam")
///     .external_name(ExternalName::argument("name").template(id))
///     .reference("role", Reference::to("aws_iam_role"))
///     .json_field("policy");
/// assert_eq!(settings.references["role"].resource.as_deref(), Some("aws_iam_role"));
/// # Ok::<(), upjet_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// The API group, without the provider's root: `iam`.
    #[serde(skip_serializing_if = "is_default")]
    pub group: Option<String>,
    /// The kind: `Role`.
    #[serde(skip_serializing_if = "is_default")]
    pub kind: Option<String>,
    /// The plural: `roles`.
    #[serde(skip_serializing_if = "is_default")]
    pub plural: Option<String>,
    /// The API version that is stored and reconciled; `v1alpha1` by default.
    #[serde(skip_serializing_if = "is_default")]
    pub version: Option<String>,
    /// The other API versions that are served, and how each differs.
    #[serde(deserialize_with = "or_defaults", skip_serializing_if = "is_default")]
    pub versions: BTreeMap<String, Version>,
    /// The rules added with [`defaulting`](Self::defaulting) and [`validating`](Self::validating).
    #[serde(skip)]
    pub admission: Admission,
    /// The hooks added with [`hook`](Self::hook), until a [`Kind`](crate::Kind) takes them over.
    #[serde(skip)]
    pub(crate) hooks: Hooks,
    /// Refuse an object that sets a field which only another version has. Otherwise such a field
    /// has no effect.
    #[serde(skip_serializing_if = "is_default")]
    pub refuse_parked: bool,
    /// How the namespaced CRD differs.
    #[serde(skip_serializing_if = "is_default")]
    pub namespaced: Option<Namespaced>,
    /// How fields appear in manifests, where that is not as the schema suggests.
    #[serde(skip_serializing_if = "is_default")]
    pub fields: BTreeMap<String, FieldSettings>,
    /// Fields of an installed CRD that a spec may set and the provider never sees. The last name is
    /// the manifest's.
    #[serde(skip_serializing_if = "is_default")]
    pub crd_only: BTreeSet<String>,
    /// How the resource is named.
    #[serde(skip_serializing_if = "is_default")]
    pub external_name: ExternalName,
    /// Fields whose value can come from another managed resource.
    #[serde(skip_serializing_if = "is_default")]
    pub references: BTreeMap<String, Reference>,
    /// Fields that apply at creation and are then left to others.
    #[serde(skip_serializing_if = "is_default")]
    pub ignore_changes: BTreeSet<String>,
    /// Which observed values are copied into the spec.
    #[serde(skip_serializing_if = "is_default")]
    pub late_init: LateInit,
    /// String fields that hold JSON and are compared by meaning.
    #[serde(skip_serializing_if = "is_default")]
    pub json_fields: BTreeSet<String>,
    /// Evaluate strings that call a function, such as `${jsonencode(...)}`, as Go upjet does.
    #[serde(skip_serializing_if = "is_default")]
    pub evaluate_expressions: bool,
    /// Fields to treat as secret although the provider does not.
    #[serde(skip_serializing_if = "is_default")]
    pub sensitive: BTreeSet<String>,
    /// Values for arguments that the spec leaves unset. Maps merge key by key, and strings are
    /// templates.
    #[serde(skip_serializing_if = "is_default")]
    pub defaults: BTreeMap<String, Json>,
    /// More keys for the connection Secret. A key whose template lacks a value is left out.
    #[serde(skip_serializing_if = "is_default")]
    pub connection_details: BTreeMap<String, Template>,
    /// The type of a new connection Secret, such as `kubernetes.io/tls`; Crossplane's by default.
    #[serde(skip_serializing_if = "is_default")]
    pub connection_secret_type: Option<String>,
    /// More fields for `status.atProvider`, which
    /// [`Terraformed::observe`](crate::Terraformed::observe) fills.
    #[serde(skip)]
    pub observations: BTreeMap<String, Type>,
    /// How long each operation should take.
    #[serde(skip_serializing_if = "is_default")]
    pub timeouts: Timeouts,
    /// Whether create, update and delete give up their worker while they run. They do by default.
    #[serde(rename = "async", skip_serializing_if = "is_default")]
    pub asynchronous: Option<bool>,
    /// The resource exists only in its state. The default for the random, tls, time and null
    /// plugins.
    #[serde(skip_serializing_if = "is_default")]
    pub logical: Option<bool>,
    /// Store the whole state, because reading the resource cannot rebuild it.
    #[serde(skip_serializing_if = "is_default")]
    pub persist_state: bool,
    /// How long the backend may hide a new resource; 30 seconds by default, and none for the local
    /// plugin.
    #[serde(with = "duration_text", skip_serializing_if = "is_default")]
    pub creation_grace: Option<Duration>,
    /// Texts by which to know an error of a Read that only says that there is no such resource.
    #[serde(skip_serializing_if = "is_default")]
    pub not_found_errors: BTreeSet<String>,
    /// How to find the resource when a create was interrupted.
    #[serde(skip_serializing_if = "is_default")]
    pub lookup: Option<LookupQuery>,
}

/// How a resource's external name relates to its arguments and its ID. By default the provider
/// assigns it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct ExternalName {
    /// The argument that the external name fills, and that therefore leaves the CRD.
    #[serde(skip_serializing_if = "is_default")]
    pub argument: Option<String>,
    /// The resource's ID, when that is not the external name itself.
    #[serde(skip_serializing_if = "is_default")]
    pub template: Option<Template>,
    /// The attribute that holds a provider-assigned name; `id` by default.
    #[serde(skip_serializing_if = "is_default")]
    pub attribute: Option<String>,
    /// The ID may not be what these settings make of the name, so not finding a resource by it
    /// proves nothing.
    #[serde(skip_serializing_if = "is_default")]
    pub uncertain: bool,
    /// The provider assigns an ID that the name does not give, so a new object creates without
    /// looking first. It counts only together with `uncertain`.
    #[serde(skip_serializing_if = "is_default")]
    pub assigned_id: bool,
    /// The user chooses the name, and the author's hooks or client put it to use.
    #[serde(skip)]
    pub chosen: bool,
}

/// Where a field's value can come from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Reference {
    /// The target's resource type.
    #[serde(rename = "type", skip_serializing_if = "is_default")]
    pub resource: Option<String>,
    /// The target's data source, in place of a resource type.
    #[serde(skip_serializing_if = "is_default")]
    pub data_source: Option<String>,
    /// The target's kind, if it may not be served. Unless its type is given and served, an object
    /// that needs the reference fails.
    #[serde(skip_serializing_if = "is_default")]
    pub unserved: Option<String>,
    /// The target's attribute to take; by default its external name.
    #[serde(skip_serializing_if = "is_default")]
    pub attribute: Option<String>,
    /// What to make of that, which is `.value` in the template.
    #[serde(skip_serializing_if = "is_default")]
    pub format: Option<Template>,
    /// The attribute is a guess. An object that needs the reference fails until this is removed.
    #[serde(skip_serializing_if = "is_default")]
    pub unconfirmed: bool,
    /// The name of the `...Ref` or `...Refs` field.
    #[serde(skip_serializing_if = "is_default")]
    pub ref_field: Option<String>,
    /// The name of the `...Selector` field.
    #[serde(skip_serializing_if = "is_default")]
    pub selector_field: Option<String>,
}

/// Which observed values are copied into unset `forProvider` fields, once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum LateInit {
    /// Only those that an update would otherwise change.
    #[default]
    Needed,
    /// All that are safe to own.
    All,
}

/// Limits on each operation, which beat the provider's own defaults. In YAML they read `90s` or `1h
/// 30m`.
///
/// A plugin gets them in the type's `timeouts` block, if it has one. The controller itself cuts off
/// only a read: a create, update or delete that passes its limit is reported as overdue and left to
/// finish.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Timeouts {
    /// For a create.
    #[serde(with = "duration_text", skip_serializing_if = "is_default")]
    pub create: Option<Duration>,
    /// For reading and planning; 3 minutes by default.
    #[serde(with = "duration_text", skip_serializing_if = "is_default")]
    pub read: Option<Duration>,
    /// For an update.
    #[serde(with = "duration_text", skip_serializing_if = "is_default")]
    pub update: Option<Duration>,
    /// For a delete.
    #[serde(with = "duration_text", skip_serializing_if = "is_default")]
    pub delete: Option<Duration>,
}

/// A data source query that only this object's resource can match.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct LookupQuery {
    /// The data source to read.
    pub data_source: String,
    /// Its arguments. Strings are templates.
    pub arguments: BTreeMap<String, Json>,
    /// Its attribute that holds the external name, or a list with at most one.
    pub attribute: String,
}

impl Settings {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Fills in what is known about the resource types of HashiCorp's utility plugins, from the
    /// type's name. It is for a plugin's types only: a name that an author chose says nothing.
    #[must_use]
    pub fn with_plugin_defaults(mut self, type_name: &str) -> Self {
        if LOGICAL_PLUGINS.iter().any(|it| type_name.starts_with(it)) {
            self.logical.get_or_insert(true);
        }
        if type_name.starts_with("local_") {
            self.creation_grace.get_or_insert(Duration::ZERO);
        }
        self
    }

    /// Sets the API group, without the provider's root.
    #[must_use]
    pub fn group(mut self, group: &str) -> Self {
        self.group = Some(group.into());
        self
    }

    /// Sets the kind.
    #[must_use]
    pub fn kind(mut self, kind: &str) -> Self {
        self.kind = Some(kind.into());
        self
    }

    /// Sets the plural.
    #[must_use]
    pub fn plural(mut self, plural: &str) -> Self {
        self.plural = Some(plural.into());
        self
    }

    /// Sets the API version.
    #[must_use]
    pub fn version(mut self, version: &str) -> Self {
        self.version = Some(version.into());
        self
    }

    /// Sets how the resource is named.
    #[must_use]
    pub fn external_name(mut self, strategy: ExternalName) -> Self {
        self.external_name = strategy;
        self
    }

    /// Lets `field` take its value from another managed resource.
    #[must_use]
    pub fn reference(mut self, field: &str, target: Reference) -> Self {
        self.references.insert(field.into(), target);
        self
    }

    /// Applies `field` at creation only.
    #[must_use]
    pub fn ignore_changes(mut self, field: &str) -> Self {
        self.ignore_changes.insert(field.into());
        self
    }

    /// Sets which observed values are copied into the spec.
    #[must_use]
    pub fn late_init(mut self, mode: LateInit) -> Self {
        self.late_init = mode;
        self
    }

    /// Compares `field` as JSON.
    #[must_use]
    pub fn json_field(mut self, field: &str) -> Self {
        self.json_fields.insert(field.into());
        self
    }

    /// Evaluates strings that call a function.
    #[must_use]
    pub fn evaluate_expressions(mut self) -> Self {
        self.evaluate_expressions = true;
        self
    }

    /// Treats `field` as secret.
    #[must_use]
    pub fn sensitive(mut self, field: &str) -> Self {
        self.sensitive.insert(field.into());
        self
    }

    /// Gives a top-level argument a default.
    #[must_use]
    pub fn default_value(mut self, argument: &str, value: impl Into<Json>) -> Self {
        self.defaults.insert(argument.into(), value.into());
        self
    }

    /// Adds a key to the connection Secret.
    #[must_use]
    pub fn connection_detail(mut self, key: &str, value: Template) -> Self {
        self.connection_details.insert(key.into(), value);
        self
    }

    /// Sets the type of a new connection Secret.
    #[must_use]
    pub fn connection_secret_type(mut self, secret_type: &str) -> Self {
        self.connection_secret_type = Some(secret_type.into());
        self
    }

    /// Takes a Read's error that holds `text` to mean that there is no such resource.
    #[must_use]
    pub fn not_found_error(mut self, text: &str) -> Self {
        self.not_found_errors.insert(text.into());
        self
    }

    /// Adds a field to `status.atProvider`.
    #[must_use]
    pub fn observation(mut self, name: &str, ty: Type) -> Self {
        self.observations.insert(name.into(), ty);
        self
    }

    /// Sets the [timeout](Timeouts) of a create.
    #[must_use]
    pub fn create_timeout(mut self, limit: Duration) -> Self {
        self.timeouts.create = Some(limit);
        self
    }

    /// Limits reading and planning.
    #[must_use]
    pub fn read_timeout(mut self, limit: Duration) -> Self {
        self.timeouts.read = Some(limit);
        self
    }

    /// Sets the [timeout](Timeouts) of an update.
    #[must_use]
    pub fn update_timeout(mut self, limit: Duration) -> Self {
        self.timeouts.update = Some(limit);
        self
    }

    /// Sets the [timeout](Timeouts) of a delete.
    #[must_use]
    pub fn delete_timeout(mut self, limit: Duration) -> Self {
        self.timeouts.delete = Some(limit);
        self
    }

    /// Sets whether create, update and delete give up their worker while they run.
    #[must_use]
    pub fn asynchronous(mut self, asynchronous: bool) -> Self {
        self.asynchronous = Some(asynchronous);
        self
    }

    /// Sets whether the resource exists only in its state.
    #[must_use]
    pub fn logical(mut self, logical: bool) -> Self {
        self.logical = Some(logical);
        self
    }

    /// Stores the whole state.
    #[must_use]
    pub fn persist_state(mut self) -> Self {
        self.persist_state = true;
        self
    }

    /// Sets how long the backend may hide a new resource, which until then is not made again.
    #[must_use]
    pub fn creation_grace(mut self, grace: Duration) -> Self {
        self.creation_grace = Some(grace);
        self
    }

    /// Sets how to find the resource when a create was interrupted.
    #[must_use]
    pub fn lookup(mut self, query: LookupQuery) -> Self {
        self.lookup = Some(query);
        self
    }
}

impl ExternalName {
    /// The external name, by default the object's name, fills this argument.
    pub fn argument(argument: &str) -> Self {
        Self {
            argument: Some(argument.into()),
            ..Self::default()
        }
    }

    /// The provider assigns the name, in this attribute.
    pub fn attribute(attribute: &str) -> Self {
        Self {
            attribute: Some(attribute.into()),
            ..Self::default()
        }
    }

    /// The user chooses the name, by default the object's, and the author's hooks or client put it
    /// to use.
    pub fn chosen() -> Self {
        Self {
            chosen: true,
            ..Self::default()
        }
    }

    /// The resource's ID is this template.
    #[must_use]
    pub fn template(mut self, template: Template) -> Self {
        self.template = Some(template);
        self
    }
}

impl Reference {
    /// A reference to a managed resource of this Terraform type.
    pub fn to(resource: &str) -> Self {
        Self {
            resource: Some(resource.into()),
            ..Self::default()
        }
    }

    /// A reference to an object of this data source.
    pub fn to_data_source(data_source: &str) -> Self {
        Self {
            data_source: Some(data_source.into()),
            ..Self::default()
        }
    }

    /// Takes this attribute of the target in place of its external name.
    #[must_use]
    pub fn attribute(mut self, attribute: &str) -> Self {
        self.attribute = Some(attribute.into());
        self
    }

    /// Names the `...Ref` or `...Refs` field.
    #[must_use]
    pub fn ref_field(mut self, name: &str) -> Self {
        self.ref_field = Some(name.into());
        self
    }

    /// Names the `...Selector` field.
    #[must_use]
    pub fn selector_field(mut self, name: &str) -> Self {
        self.selector_field = Some(name.into());
        self
    }
}

impl LookupQuery {
    /// Reads `data_source` and takes the external name from its `attribute`.
    pub fn new(data_source: &str, attribute: &str) -> Self {
        Self {
            data_source: data_source.into(),
            arguments: BTreeMap::new(),
            attribute: attribute.into(),
        }
    }

    /// Sets an argument of the data source.
    #[must_use]
    pub fn argument(mut self, name: &str, value: impl Into<Json>) -> Self {
        self.arguments.insert(name.into(), value.into());
        self
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A version that differs in nothing is a bare key in YAML.
fn or_defaults<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<String, Version>, D::Error> {
    let versions = BTreeMap::<String, Option<Version>>::deserialize(deserializer)?;
    Ok(versions
        .into_iter()
        .map(|(name, version)| (name, version.unwrap_or_default()))
        .collect())
}

mod duration_text {
    use super::{Deserialize, Deserializer, Duration, Serialize, Serializer};

    pub(super) fn serialize<S: Serializer>(
        limit: &Option<Duration>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        limit
            .map(|limit| humantime::format_duration(limit).to_string())
            .serialize(serializer)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Option<Duration>, D::Error> {
        humantime::parse_duration(&String::deserialize(deserializer)?)
            .map(Some)
            .map_err(serde::de::Error::custom)
    }
}
