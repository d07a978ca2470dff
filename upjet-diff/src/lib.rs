//! The pure diff engine of upjet.
