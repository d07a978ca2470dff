//! Requests and responses about configurations and resources.
//!
//! Their `Debug` output includes secrets, so never log one.

use prost::Message;

#[derive(Message)]
pub(crate) struct DynamicValue {
    #[prost(bytes = "vec", tag = "1")]
    pub(crate) msgpack: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    pub(crate) json: Vec<u8>,
}

#[derive(Message)]
pub(crate) struct IdentityData {
    #[prost(message, tag = "1")]
    pub(crate) identity_data: Option<DynamicValue>,
}

#[derive(Message)]
pub(crate) struct RawState {
    #[prost(bytes = "vec", tag = "1")]
    pub(crate) json: Vec<u8>,
}

#[derive(Message)]
pub(crate) struct ClientCapabilities {
    #[prost(bool, tag = "2")]
    pub(crate) write_only_attributes_allowed: bool,
}

#[derive(Message)]
pub(crate) struct ServerCapabilities {
    #[prost(bool, tag = "1")]
    pub(crate) plan_destroy: bool,
    #[prost(bool, tag = "2")]
    pub(crate) get_provider_schema_optional: bool,
}

#[derive(Clone, Message)]
pub(crate) struct Diagnostic {
    #[prost(int32, tag = "1")]
    pub(crate) severity: i32,
    #[prost(string, tag = "2")]
    pub(crate) summary: String,
    #[prost(string, tag = "3")]
    pub(crate) detail: String,
    #[prost(message, tag = "4")]
    pub(crate) attribute: Option<AttributePath>,
}

#[derive(Clone, Message)]
pub(crate) struct AttributePath {
    #[prost(message, repeated, tag = "1")]
    pub(crate) steps: Vec<PathStep>,
}

/// A `oneof`: exactly one field is set.
#[derive(Clone, Message)]
pub(crate) struct PathStep {
    #[prost(string, optional, tag = "1")]
    pub(crate) attribute_name: Option<String>,
    #[prost(string, optional, tag = "2")]
    pub(crate) element_key_string: Option<String>,
    #[prost(int64, optional, tag = "3")]
    pub(crate) element_key_int: Option<i64>,
}

/// The response to Configure and to the validation of a resource or data source.
#[derive(Message)]
pub(crate) struct Diagnostics {
    #[prost(message, repeated, tag = "1")]
    pub(crate) diagnostics: Vec<Diagnostic>,
}

#[derive(Message)]
pub(crate) struct ValidateProviderRequest {
    #[prost(message, tag = "1")]
    pub(crate) config: Option<DynamicValue>,
}

#[derive(Message)]
pub(crate) struct ValidateProviderResponse {
    #[prost(message, repeated, tag = "2")]
    pub(crate) diagnostics: Vec<Diagnostic>,
}

#[derive(Message)]
pub(crate) struct ConfigureRequest {
    #[prost(string, tag = "1")]
    pub(crate) terraform_version: String,
    #[prost(message, tag = "2")]
    pub(crate) config: Option<DynamicValue>,
    #[prost(message, tag = "3")]
    pub(crate) client_capabilities: Option<ClientCapabilities>,
}

#[derive(Message)]
pub(crate) struct ValidateRequest {
    #[prost(string, tag = "1")]
    pub(crate) type_name: String,
    #[prost(message, tag = "2")]
    pub(crate) config: Option<DynamicValue>,
    #[prost(message, tag = "3")]
    pub(crate) client_capabilities: Option<ClientCapabilities>,
}

#[derive(Message)]
pub(crate) struct UpgradeRequest {
    #[prost(string, tag = "1")]
    pub(crate) type_name: String,
    #[prost(int64, tag = "2")]
    pub(crate) version: i64,
    #[prost(message, tag = "3")]
    pub(crate) raw_state: Option<RawState>,
}

#[derive(Message)]
pub(crate) struct UpgradeResponse {
    #[prost(message, tag = "1")]
    pub(crate) upgraded_state: Option<DynamicValue>,
    #[prost(message, repeated, tag = "2")]
    pub(crate) diagnostics: Vec<Diagnostic>,
}

#[derive(Message)]
pub(crate) struct ReadRequest {
    #[prost(string, tag = "1")]
    pub(crate) type_name: String,
    #[prost(message, tag = "2")]
    pub(crate) current_state: Option<DynamicValue>,
    #[prost(bytes = "vec", tag = "3")]
    pub(crate) private: Vec<u8>,
    #[prost(message, tag = "5")]
    pub(crate) client_capabilities: Option<ClientCapabilities>,
    #[prost(message, tag = "6")]
    pub(crate) current_identity: Option<IdentityData>,
}

#[derive(Message)]
pub(crate) struct ReadResponse {
    #[prost(message, tag = "1")]
    pub(crate) new_state: Option<DynamicValue>,
    #[prost(message, repeated, tag = "2")]
    pub(crate) diagnostics: Vec<Diagnostic>,
    #[prost(bytes = "vec", tag = "3")]
    pub(crate) private: Vec<u8>,
    #[prost(message, tag = "5")]
    pub(crate) new_identity: Option<IdentityData>,
}

#[derive(Message)]
pub(crate) struct PlanRequest {
    #[prost(string, tag = "1")]
    pub(crate) type_name: String,
    #[prost(message, tag = "2")]
    pub(crate) prior_state: Option<DynamicValue>,
    #[prost(message, tag = "3")]
    pub(crate) proposed_new_state: Option<DynamicValue>,
    #[prost(message, tag = "4")]
    pub(crate) config: Option<DynamicValue>,
    #[prost(bytes = "vec", tag = "5")]
    pub(crate) prior_private: Vec<u8>,
    #[prost(message, tag = "7")]
    pub(crate) client_capabilities: Option<ClientCapabilities>,
    #[prost(message, tag = "8")]
    pub(crate) prior_identity: Option<IdentityData>,
}

#[derive(Message)]
pub(crate) struct PlanResponse {
    #[prost(message, tag = "1")]
    pub(crate) planned_state: Option<DynamicValue>,
    #[prost(message, repeated, tag = "2")]
    pub(crate) requires_replace: Vec<AttributePath>,
    #[prost(bytes = "vec", tag = "3")]
    pub(crate) planned_private: Vec<u8>,
    #[prost(message, repeated, tag = "4")]
    pub(crate) diagnostics: Vec<Diagnostic>,
    #[prost(message, tag = "7")]
    pub(crate) planned_identity: Option<IdentityData>,
}

#[derive(Message)]
pub(crate) struct ApplyRequest {
    #[prost(string, tag = "1")]
    pub(crate) type_name: String,
    #[prost(message, tag = "2")]
    pub(crate) prior_state: Option<DynamicValue>,
    #[prost(message, tag = "3")]
    pub(crate) planned_state: Option<DynamicValue>,
    #[prost(message, tag = "4")]
    pub(crate) config: Option<DynamicValue>,
    #[prost(bytes = "vec", tag = "5")]
    pub(crate) planned_private: Vec<u8>,
    #[prost(message, tag = "7")]
    pub(crate) planned_identity: Option<IdentityData>,
}

#[derive(Message)]
pub(crate) struct ApplyResponse {
    #[prost(message, tag = "1")]
    pub(crate) new_state: Option<DynamicValue>,
    #[prost(bytes = "vec", tag = "2")]
    pub(crate) private: Vec<u8>,
    #[prost(message, repeated, tag = "3")]
    pub(crate) diagnostics: Vec<Diagnostic>,
    #[prost(message, tag = "5")]
    pub(crate) new_identity: Option<IdentityData>,
}

#[derive(Message)]
pub(crate) struct ImportRequest {
    #[prost(string, tag = "1")]
    pub(crate) type_name: String,
    #[prost(string, tag = "2")]
    pub(crate) id: String,
    #[prost(message, tag = "3")]
    pub(crate) client_capabilities: Option<ClientCapabilities>,
}

#[derive(Message)]
pub(crate) struct ImportResponse {
    #[prost(message, repeated, tag = "1")]
    pub(crate) imported_resources: Vec<ImportedResource>,
    #[prost(message, repeated, tag = "2")]
    pub(crate) diagnostics: Vec<Diagnostic>,
}

#[derive(Message)]
pub(crate) struct ImportedResource {
    #[prost(string, tag = "1")]
    pub(crate) type_name: String,
    #[prost(message, tag = "2")]
    pub(crate) state: Option<DynamicValue>,
    #[prost(bytes = "vec", tag = "3")]
    pub(crate) private: Vec<u8>,
    #[prost(message, tag = "4")]
    pub(crate) identity: Option<IdentityData>,
}

#[derive(Message)]
pub(crate) struct ListRequest {
    #[prost(string, tag = "1")]
    pub(crate) type_name: String,
    #[prost(message, tag = "2")]
    pub(crate) config: Option<DynamicValue>,
    #[prost(bool, tag = "3")]
    pub(crate) include_resource_object: bool,
    #[prost(int64, tag = "4")]
    pub(crate) limit: i64,
}

#[derive(Message)]
pub(crate) struct ListEvent {
    #[prost(message, tag = "1")]
    pub(crate) identity: Option<IdentityData>,
    #[prost(string, tag = "2")]
    pub(crate) display_name: String,
    #[prost(message, tag = "3")]
    pub(crate) resource_object: Option<DynamicValue>,
    #[prost(message, repeated, tag = "4")]
    pub(crate) diagnostic: Vec<Diagnostic>,
}

/// Asks to validate or to read a data source, or to validate the filter of a list.
#[derive(Message)]
pub(crate) struct DataRequest {
    #[prost(string, tag = "1")]
    pub(crate) type_name: String,
    #[prost(message, tag = "2")]
    pub(crate) config: Option<DynamicValue>,
}

#[derive(Message)]
pub(crate) struct DataResponse {
    #[prost(message, tag = "1")]
    pub(crate) state: Option<DynamicValue>,
    #[prost(message, repeated, tag = "2")]
    pub(crate) diagnostics: Vec<Diagnostic>,
}

#[derive(Message)]
pub(crate) struct HealthRequest {
    #[prost(string, tag = "1")]
    pub(crate) service: String,
}
