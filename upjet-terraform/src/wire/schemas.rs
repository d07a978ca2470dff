//! Schemas as a plugin sends them.

use bytes::Bytes;
use prost::Message;

use super::{Diagnostic, ServerCapabilities};

#[derive(Message)]
pub(crate) struct SchemaReply {
    #[prost(bytes = "bytes", tag = "1")]
    pub(crate) provider: Bytes,
    #[prost(message, repeated, tag = "2")]
    pub(crate) resources: Vec<Entry>,
    #[prost(message, repeated, tag = "3")]
    pub(crate) data_sources: Vec<Entry>,
    #[prost(message, repeated, tag = "4")]
    pub(crate) diagnostics: Vec<Diagnostic>,
    #[prost(message, tag = "6")]
    pub(crate) capabilities: Option<ServerCapabilities>,
}

#[derive(Message)]
pub(crate) struct IdentitySchemasReply {
    #[prost(message, repeated, tag = "1")]
    pub(crate) schemas: Vec<Entry>,
    #[prost(message, repeated, tag = "2")]
    pub(crate) diagnostics: Vec<Diagnostic>,
}

/// An entry of a map of schemas, which stays encoded unless it is wanted.
#[derive(Message)]
pub(crate) struct Entry {
    #[prost(string, tag = "1")]
    pub(crate) name: String,
    #[prost(bytes = "bytes", tag = "2")]
    pub(crate) encoded: Bytes,
}

#[derive(Message)]
pub(crate) struct IdentitySchema {
    #[prost(int64, tag = "1")]
    pub(crate) version: i64,
}

#[derive(Message)]
pub(crate) struct Schema {
    #[prost(int64, tag = "1")]
    pub(crate) version: i64,
    #[prost(message, tag = "2")]
    pub(crate) block: Option<Block>,
}

/// Each of `attributes` is an [`Attribute`], and at once an [`AttributeV5`] or [`AttributeV6`].
#[derive(Message)]
pub(crate) struct Block {
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub(crate) attributes: Vec<Bytes>,
    #[prost(message, repeated, tag = "3")]
    pub(crate) blocks: Vec<NestedBlock>,
    #[prost(string, tag = "4")]
    pub(crate) description: String,
    #[prost(bool, tag = "6")]
    pub(crate) deprecated: bool,
}

#[derive(Message)]
pub(crate) struct NestedBlock {
    #[prost(string, tag = "1")]
    pub(crate) name: String,
    #[prost(message, tag = "2")]
    pub(crate) block: Option<Block>,
    #[prost(int32, tag = "3")]
    pub(crate) nesting: i32,
    #[prost(int64, tag = "4")]
    pub(crate) min_items: i64,
    #[prost(int64, tag = "5")]
    pub(crate) max_items: i64,
}

/// The members on whose numbers both protocols agree.
#[derive(Message)]
pub(crate) struct Attribute {
    #[prost(string, tag = "1")]
    pub(crate) name: String,
    #[prost(bytes = "bytes", tag = "2")]
    pub(crate) type_json: Bytes,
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
}

#[derive(Message)]
pub(crate) struct AttributeV6 {
    #[prost(message, tag = "10")]
    pub(crate) nested: Option<NestedAttributes>,
    #[prost(bool, tag = "11")]
    pub(crate) write_only: bool,
}

#[derive(Message)]
pub(crate) struct NestedAttributes {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    pub(crate) attributes: Vec<Bytes>,
    #[prost(int32, tag = "3")]
    pub(crate) nesting: i32,
}
