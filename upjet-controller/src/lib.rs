//! The reconciler harness and no-fork clients of upjet.
