//! `plan`, `check` and `import`, which look at live resources and write nothing.

mod check;
mod plan_and_import;
