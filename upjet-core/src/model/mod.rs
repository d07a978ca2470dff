//! What a provider serves: its kinds, their settings, and how their fields appear in manifests.

pub(crate) mod catalog;
pub(crate) mod kind;
pub mod layout;
pub mod names;
pub(crate) mod naming;
pub mod settings;
pub(crate) mod template;
pub mod versions;
