//! Objects as Go upjet leaves them, and `upjet check`. `hand_over.rs` does the same with the real Go provider.

mod adoption;
mod check;
mod go;
#[path = "../support/mod.rs"]
mod support;
