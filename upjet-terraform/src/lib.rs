//! Long-lived Terraform provider plugins for upjet.
