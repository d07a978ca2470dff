//! The derive macros of upjet. Use them through the `upjet` crate.

mod attribute;
mod fields;
mod terraformed;
#[cfg(test)]
mod tests;

use proc_macro::TokenStream;
use syn::{DeriveInput, Error, parse_macro_input};

/// Implements `Terraformed`: the schema comes from the fields, and its descriptions from the doc
/// comments.
///
/// A unit struct has no schema of its own, and stands for one of a plugin's types.
///
/// | On the struct | Meaning |
/// |---|---|
/// | `type = "..."` | the Terraform type name; by default the struct's name in snake case |
/// | `group`, `kind`, `plural`, `version` `= "..."` | the Kubernetes names; a struct with fields is its kind's name by default |
/// | `logical`, `persist_state` | the settings of those names |
/// | `settings = function` | a `fn(Settings) -> Settings`, for all other settings |
/// | `id`, `external_name`, `inject_config`, `custom_diff`, `late_init`, `observe`, `connection_details`, `lookup` `= function` | the hook of that name |
///
/// | On a field | Meaning |
/// |---|---|
/// | `external_name` | it holds the external name: the user's choice, or with `computed` the provider's |
/// | `computed` | only the provider sets it; with `optional`, the provider sets it unless the user does |
/// | `sensitive` | it comes from a Secret, and goes to the connection Secret rather than the status |
/// | `replace` | changing it replaces the resource |
/// | `reference = Kind` | it can come from that kind's external name, or with `attribute = "..."` from that attribute |
/// | `default = value` | its value when the spec has none |
/// | `ignore_changes` | it applies at creation only |
/// | `json` | it is a string that holds JSON, and is compared by meaning |
///
/// `#[serde(rename = "...")]` renames a field, and `#[serde(skip)]` leaves it out.
#[proc_macro_derive(Terraformed, attributes(upjet, serde))]
pub fn derive_terraformed(input: TokenStream) -> TokenStream {
    terraformed::expand(&parse_macro_input!(input as DeriveInput))
        .unwrap_or_else(Error::into_compile_error)
        .into()
}

/// Implements `Attribute`, for a struct inside a resource or for an enum without data.
///
/// Fields take the attributes of [`Terraformed`], except `external_name` and `default`.
#[proc_macro_derive(Attribute, attributes(upjet, serde))]
pub fn derive_attribute(input: TokenStream) -> TokenStream {
    attribute::expand(&parse_macro_input!(input as DeriveInput))
        .unwrap_or_else(Error::into_compile_error)
        .into()
}
