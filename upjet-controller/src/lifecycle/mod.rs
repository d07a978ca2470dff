//! Every decision about a managed resource, as pure functions: facts in, data out.
//!
//! Nothing here waits, reads a clock or calls anything outside.
//!
//! | Question | Module |
//! |---|---|
//! | Is the resource looked at at all? | [`precheck`] |
//! | How is it looked for? | [`search`], from the object's [`binding`] and [`history`] |
//! | It was not found. May it be created? | [`create`] |
//! | It was found. Is it ours? | [`ownership`], [`conflict`] |
//! | May it be deleted yet? | [`deletion`] |
//! | What is the next step? | [`decide`], from the [`facts`] |
//! | What must be stored? | [`record`], [`late_init`], [`connection`] |
//! | Do updates and creates help? | [`update_loop`], [`recreation`] |
//! | What is the user told? | [`report`], in the words of [`conditions`] and [`messages`] |
//! | Why has it stopped, and what is let go? | [`stops`], [`letting_go`] |
//! | When is the next reconcile? | [`requeue`] |
//! | What do references resolve to? | [`references`] |
//! | What holds when another owner overwrites the spec? | [`references`], [`adopted`] |
//! | Is it the same failure as before? | [`cause`] |

pub(crate) mod adopted;
pub(crate) mod binding;
pub(crate) mod cause;
pub(crate) mod conditions;
pub(crate) mod config_health;
pub(crate) mod conflict;
pub(crate) mod connection;
pub(crate) mod contrast;
pub(crate) mod create;
pub(crate) mod decide;
pub(crate) mod deletion;
pub(crate) mod facts;
pub(crate) mod history;
pub(crate) mod late_init;
pub(crate) mod letting_go;
pub(crate) mod messages;
pub(crate) mod ownership;
pub(crate) mod precheck;
pub(crate) mod record;
pub(crate) mod recreation;
pub(crate) mod references;
pub(crate) mod report;
pub(crate) mod requeue;
pub(crate) mod search;
pub(crate) mod stops;
#[cfg(test)]
mod tests;
pub(crate) mod update_loop;
pub(crate) mod warnings;
