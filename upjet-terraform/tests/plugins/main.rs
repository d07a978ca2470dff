//! `Plugin` against real provider binaries. One test binary, so that it is linked once.

mod ageing;
mod attach;
mod mirror;
mod pool;
mod protocol;
mod schemas;
mod start;
mod supervision;
mod support;
