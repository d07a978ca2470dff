//! Tests of the controller that change the whole process, or read its source. They need no server.

mod layout;
mod panics;
