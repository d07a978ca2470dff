//! Serving a kind in several API versions, and authors' admission rules.
//!
//! One version, the hub, is stored and reconciled. Each other is described by how it differs from
//! the hub, or from another that leads there. Its CRD schema and its conversion both follow from
//! that description.

mod admission;
mod convert;
mod declare;
mod derive;
mod parked;

use std::{fmt, sync::Arc};

pub use admission::Admission;
pub use declare::Version;
pub use derive::Spoke;
pub(crate) use derive::spokes;
pub use parked::ANNOTATION;

/// An author's function, held so that settings can still be printed and compared.
pub(crate) struct Code<F: ?Sized>(pub(crate) Arc<F>);

impl<F: ?Sized> Clone for Code<F> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<F: ?Sized> PartialEq for Code<F> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<F: ?Sized> fmt::Debug for Code<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("fn")
    }
}
