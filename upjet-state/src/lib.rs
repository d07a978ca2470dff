//! The state cache, operation tracker and stored state of upjet.
