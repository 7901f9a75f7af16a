//! What the languages' suggestions for `gate init` have in common.

pub(crate) mod calls;
pub(crate) mod functions;

use gate_contract::{Runner, Tests};

/// A suite that the gate starts itself.
pub(crate) fn suite(runner: Runner, args: Vec<String>) -> Tests {
    Tests { runner: Some(runner), args, ..Tests::default() }
}

/// A suite that a shell command starts.
pub(crate) fn suite_by_command(runner: Runner, command: impl Into<String>) -> Tests {
    Tests { runner: Some(runner), command: Some(command.into()), ..Tests::default() }
}

pub(crate) fn owned(words: &[&str]) -> Vec<String> {
    words.iter().map(|word| (*word).to_owned()).collect()
}
