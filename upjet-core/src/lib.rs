//! Values, schemas, the managed-resource model and the traits of upjet.
