//! The library as an author uses it.

mod definition;
mod derive;
mod examples;
mod native;
mod surface;
