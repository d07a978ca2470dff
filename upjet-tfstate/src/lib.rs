//! Turns the state file of Terraform or OpenTofu into manifests, without a cluster or a cloud.
//!
//! [`StateFile::parse`] reads the file, [`Conversion::new`] decides which resources move, and
//! [`Conversion::manifests`] writes them. No message quotes a value of the state.
//!
//! A provider's author uses this crate through `upjet`'s `import` command.

mod address;
mod conversion;
mod file;
mod manifest;
mod references;
mod resource;
mod secrets;
mod validation;

pub use self::{
    conversion::{Conversion, LeftOut},
    file::StateFile,
    manifest::Placement,
};
