//! The rules that judge one run of the tests against the baseline's. They are functions of reports and of what
//! [`Files`] says, and run nothing.

#[cfg(test)]
mod examples;
pub(crate) mod exit_status;
mod files;
pub(crate) mod flakiness;
pub(crate) mod hidden;
mod index;
pub(crate) mod listing;
pub(crate) mod must_fail;
pub(crate) mod must_pass;
pub(crate) mod parameters;
pub(crate) mod presence;
pub(crate) mod skips;
pub(crate) mod summary;
pub(crate) mod tolerance;
pub(crate) mod trust;

pub(crate) use files::Files;
pub(crate) use index::{Index, Prior};
