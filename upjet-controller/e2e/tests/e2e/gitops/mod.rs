//! Tools that apply manifests by force, and judge objects by their status.

mod other_owners;
mod status;
