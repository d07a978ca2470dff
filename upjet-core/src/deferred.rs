//! A value that is made when it is first needed.

use std::{
    borrow::Cow,
    fmt,
    ops::Deref,
    panic::RefUnwindSafe,
    sync::{Arc, OnceLock},
};

/// A value that takes no memory before its first use. Most kinds of a large provider never have an
/// object.
#[derive(Clone)]
pub struct Deferred<T>(State<T>);

#[derive(Clone)]
enum State<T> {
    Ready(T),
    Later(OnceLock<T>, Arc<dyn Fn() -> T + Send + Sync>),
}

impl<T> Deferred<T> {
    /// The value that `make` gives, which must be the same each time.
    pub fn new(make: impl Fn() -> T + Send + Sync + 'static) -> Self {
        Self(State::Later(OnceLock::new(), Arc::new(make)))
    }
}

impl<T: Clone> Deferred<T> {
    /// The value, without keeping it. This is for a pass over all kinds.
    pub fn glance(&self) -> Cow<'_, T> {
        match &self.0 {
            State::Later(made, make) if made.get().is_none() => Cow::Owned(make()),
            _ => Cow::Borrowed(self),
        }
    }
}

impl<T> From<T> for Deferred<T> {
    fn from(value: T) -> Self {
        Self(State::Ready(value))
    }
}

impl<T> Deref for Deferred<T> {
    type Target = T;

    fn deref(&self) -> &T {
        match &self.0 {
            State::Ready(value) => value,
            State::Later(made, make) => made.get_or_init(&**make),
        }
    }
}

// A panic in `make` leaves the value unmade.
impl<T: RefUnwindSafe> RefUnwindSafe for Deferred<T> {}
impl<T: std::panic::UnwindSafe> std::panic::UnwindSafe for Deferred<T> {}

impl<T: PartialEq> PartialEq for Deferred<T> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<T: fmt::Debug> fmt::Debug for Deferred<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
