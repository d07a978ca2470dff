//! Custom resource definitions from Terraform schemas, for upjet.
