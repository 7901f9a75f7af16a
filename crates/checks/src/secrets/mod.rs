//! Masks the values of `sandbox.pass_env` and of ignored `.env` files in what the gate says.
//!
//! The checks work on what commands really printed. Text is masked only as it leaves them, so no judgement depends on it.

mod choice;
mod dotenv;
mod masking;
mod outgoing;
mod spellings;

pub use masking::Secrets;
pub(crate) use outgoing::MaskingObserver;

#[cfg(test)]
mod tests;
