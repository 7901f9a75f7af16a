//! The lock policy: which files, and which sections of files, the baseline supplies when work is judged.
//!
//! The contract, the test runner, each linter and each command claim what steers them. A policy is the union of such
//! claims, and what runs under it sees the delivery with every claimed part as the baseline has it.

mod commands;
mod policy;
#[cfg(test)]
mod tests;
mod tool_settings;

pub(crate) use commands::CommandClaims;
pub(crate) use policy::{Supplied, apply};
pub(crate) use tool_settings::{claims_of_checker, loaded_by_options, with_imports};
