//! Objects as they are in a cluster: managed resources, and the secret material that they use.

pub(crate) mod credentials;
pub mod managed;
pub(crate) mod redactor;
mod secret_arguments;
