//! upjet.
