//! Terraform's values, types and schemas, and the two forms in which values travel.

pub(crate) mod change;
pub mod json;
pub mod msgpack;
pub(crate) mod number;
pub(crate) mod path;
pub(crate) mod schema;
pub(crate) mod types;
pub(crate) mod value;
