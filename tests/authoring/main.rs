//! The library as an author uses it.

mod definition;
mod derive;
mod examples;
mod fuzz;
mod native;
mod surface;
