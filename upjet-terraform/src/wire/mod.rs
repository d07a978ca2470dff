//! The calls and messages of plugin protocols 5 and 6, with only the fields that we use.
//!
//! Fields have the names that `tfplugin5.proto` and `tfplugin6.proto` give them. A test uses those
//! names to check each tag against what real plugins declare.

mod calls;
mod schemas;
#[cfg(test)]
mod tests_with_plugins;

pub(crate) use calls::*;
pub(crate) use schemas::*;

/// A major version of the plugin protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Protocol {
    V5,
    V6,
}

/// A gRPC method, by its path in each protocol.
#[derive(Clone, Copy)]
pub(crate) struct Method {
    v5: &'static str,
    v6: &'static str,
}

macro_rules! provider_method {
    ($name:literal) => {
        provider_method!($name, $name)
    };
    ($v5:literal, $v6:literal) => {
        Method {
            v5: concat!("/tfplugin5.Provider/", $v5),
            v6: concat!("/tfplugin6.Provider/", $v6),
        }
    };
}

impl Method {
    pub(crate) const SCHEMA: Self = provider_method!("GetSchema", "GetProviderSchema");
    pub(crate) const IDENTITY_SCHEMAS: Self = provider_method!("GetResourceIdentitySchemas");
    pub(crate) const VALIDATE_PROVIDER: Self =
        provider_method!("PrepareProviderConfig", "ValidateProviderConfig");
    pub(crate) const CONFIGURE: Self = provider_method!("Configure", "ConfigureProvider");
    pub(crate) const VALIDATE: Self =
        provider_method!("ValidateResourceTypeConfig", "ValidateResourceConfig");
    pub(crate) const UPGRADE: Self = provider_method!("UpgradeResourceState");
    pub(crate) const READ: Self = provider_method!("ReadResource");
    pub(crate) const PLAN: Self = provider_method!("PlanResourceChange");
    pub(crate) const APPLY: Self = provider_method!("ApplyResourceChange");
    pub(crate) const IMPORT: Self = provider_method!("ImportResourceState");
    pub(crate) const VALIDATE_DATA: Self =
        provider_method!("ValidateDataSourceConfig", "ValidateDataResourceConfig");
    pub(crate) const READ_DATA: Self = provider_method!("ReadDataSource");
    pub(crate) const VALIDATE_LIST: Self = provider_method!("ValidateListResourceConfig");
    pub(crate) const LIST: Self = provider_method!("ListResource");
    pub(crate) const STOP: Self = provider_method!("Stop", "StopProvider");
    pub(crate) const SHUTDOWN: Self = Self::common("/plugin.GRPCController/Shutdown");
    pub(crate) const STDIO: Self = Self::common("/plugin.GRPCStdio/StreamStdio");
    pub(crate) const HEALTH: Self = Self::common("/grpc.health.v1.Health/Check");

    const fn common(path: &'static str) -> Self {
        Self { v5: path, v6: path }
    }

    pub(crate) fn path(self, protocol: Protocol) -> &'static str {
        match protocol {
            Protocol::V5 => self.v5,
            Protocol::V6 => self.v6,
        }
    }
}
