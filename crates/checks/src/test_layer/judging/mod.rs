//! Applies the rules to a finished run, and words what they find. Nothing here runs a command.

mod command;
pub(super) mod examples;
pub(super) mod excuses;
pub(super) mod failures;
mod judge;
pub(super) mod presence;
pub(super) mod results;
mod skips;
mod task_files;
pub(super) mod trust;
pub(super) mod writes;

pub(super) use judge::Judge;
