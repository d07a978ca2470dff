//! Schemas as a plugin sends them.

use bytes::Bytes;
use prost::Message;

use super::{Diagnostic, ServerCapabilities};

#[derive(Message)]
pub(crate) struct SchemaResponse {
    #[prost(bytes = "bytes", tag = "1")]
    pub(crate) provider: Bytes,
    #[prost(message, repeated, tag = "2")]
    pub(crate) resource_schemas: Vec<Entry>,
    #[prost(message, repeated, tag = "3")]
    pub(crate) data_source_schemas: Vec<Entry>,
    #[prost(message, repeated, tag = "4")]
    pub(crate) diagnostics: Vec<Diagnostic>,
    #[prost(message, tag = "6")]
    pub(crate) server_capabilities: Option<ServerCapabilities>,
    #[prost(message, repeated, tag = "9")]
    pub(crate) list_resource_schemas: Vec<Entry>,
}

#[derive(Message)]
pub(crate) struct IdentitySchemasResponse {
    #[prost(message, repeated, tag = "1")]
    pub(crate) identity_schemas: Vec<Entry>,
    #[prost(message, repeated, tag = "2")]
    pub(crate) diagnostics: Vec<Diagnostic>,
}

/// An entry of a map from type name to schema. The schema is decoded only if it is wanted.
#[derive(Message)]
pub(crate) struct Entry {
    #[prost(string, tag = "1")]
    pub(crate) key: String,
    #[prost(bytes = "bytes", tag = "2")]
    pub(crate) value: Bytes,
}

#[derive(Message)]
pub(crate) struct IdentitySchema {
    #[prost(int64, tag = "1")]
    pub(crate) version: i64,
    #[prost(message, repeated, tag = "2")]
    pub(crate) identity_attributes: Vec<IdentityAttribute>,
}

#[derive(Message)]
pub(crate) struct IdentityAttribute {
    #[prost(string, tag = "1")]
    pub(crate) name: String,
    #[prost(bool, tag = "3")]
    pub(crate) required_for_import: bool,
}

#[derive(Message)]
pub(crate) struct Schema {
    #[prost(int64, tag = "1")]
    pub(crate) version: i64,
    #[prost(message, tag = "2")]
    pub(crate) block: Option<Block>,
}

/// Each of `attributes` is decoded twice: as an [`Attribute`], and as an [`AttributeV5`] or an
/// [`AttributeV6`], because the protocols give field 10 different meanings.
#[derive(Message)]
pub(crate) struct Block {
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub(crate) attributes: Vec<Bytes>,
    #[prost(message, repeated, tag = "3")]
    pub(crate) block_types: Vec<NestedBlock>,
    #[prost(string, tag = "4")]
    pub(crate) description: String,
    #[prost(bool, tag = "6")]
    pub(crate) deprecated: bool,
    #[prost(string, tag = "7")]
    pub(crate) deprecation_message: String,
}

#[derive(Message)]
pub(crate) struct NestedBlock {
    #[prost(string, tag = "1")]
    pub(crate) type_name: String,
    #[prost(message, tag = "2")]
    pub(crate) block: Option<Block>,
    #[prost(int32, tag = "3")]
    pub(crate) nesting: i32,
    #[prost(int64, tag = "4")]
    pub(crate) min_items: i64,
    #[prost(int64, tag = "5")]
    pub(crate) max_items: i64,
}

/// The fields of an attribute that have the same number in both protocols.
#[derive(Message)]
pub(crate) struct Attribute {
    #[prost(string, tag = "1")]
    pub(crate) name: String,
    #[prost(bytes = "bytes", tag = "2")]
    pub(crate) r#type: Bytes,
    #[prost(string, tag = "3")]
    pub(crate) description: String,
    #[prost(bool, tag = "4")]
    pub(crate) required: bool,
    #[prost(bool, tag = "5")]
    pub(crate) optional: bool,
    #[prost(bool, tag = "6")]
    pub(crate) computed: bool,
    #[prost(bool, tag = "7")]
    pub(crate) sensitive: bool,
    #[prost(bool, tag = "9")]
    pub(crate) deprecated: bool,
}

#[derive(Message)]
pub(crate) struct AttributeV5 {
    #[prost(bool, tag = "10")]
    pub(crate) write_only: bool,
    #[prost(string, tag = "11")]
    pub(crate) deprecation_message: String,
}

#[derive(Message)]
pub(crate) struct AttributeV6 {
    #[prost(message, tag = "10")]
    pub(crate) nested_type: Option<NestedAttributes>,
    #[prost(bool, tag = "11")]
    pub(crate) write_only: bool,
    #[prost(string, tag = "12")]
    pub(crate) deprecation_message: String,
}

#[derive(Message)]
pub(crate) struct NestedAttributes {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    pub(crate) attributes: Vec<Bytes>,
    #[prost(int32, tag = "3")]
    pub(crate) nesting: i32,
}
