//! The rules of the diff engine as tables, and its laws as seeded properties.

mod changes;
mod fixture;
mod generate;
mod init_provider;
mod late_init;
mod laws;
