//! Reads just enough of a shell command to know what it runs: programs, scripts, package scripts and make's targets.

mod invocation;
pub(crate) mod makefile;
mod package_scripts;
mod reach;
mod tasks;

pub(crate) use invocation::{Invocation, invocations, takes_a_path};
pub(crate) use reach::Reach;

/// The programs that `line` looks up on the PATH.
pub fn programs(line: &str) -> Vec<String> {
    let first_words = line.split_whitespace().take(1).map(str::to_owned);
    let programs =
        invocations(line, &Invocation::default()).into_iter().map(|invocation| invocation.program);
    first_words
        .chain(programs)
        .filter(|program| !program.contains(['/', '$', '=', '(', '\'', '"']))
        .collect()
}
