//! Tests that fail for want of something that the sandbox doesn't give. Such a test fails whatever the code does, so
//! it can neither be excused as an old failure nor be held against the work.

mod diagnosis;
mod mentions;
mod packages;
mod shortfall;
mod signs;

pub(super) use diagnosis::Diagnosis;
pub(super) use shortfall::{Certainty, Missing, Shortfall, failed_run};
