//! Secrets reach the provider and the connection Secret, and nothing else.

mod connection_secrets;
mod generated;
mod redaction;
