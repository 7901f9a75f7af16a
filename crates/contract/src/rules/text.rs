//! What commands and variables must satisfy, in any table.

use crate::error::Problem;
use std::collections::BTreeMap;

pub(super) fn validate_variables(
    variables: &BTreeMap<String, String>,
    keys: &[&str],
) -> Result<(), Problem> {
    for (name, value) in variables {
        let keys = [keys, &[name]].concat();
        if !is_variable_name(name) {
            let message = format!("`{name}` is not the name of an environment variable");
            return Err(Problem::new(message, "Use letters, digits and `_`.").at(keys));
        }
        refuse_nul(value, &keys)?;
    }
    Ok(())
}

pub(super) fn validate_command(command: &str, keys: &[&str]) -> Result<(), Problem> {
    if command.trim().is_empty() {
        return Err(Problem::new(
            "the command is empty, so it would always pass",
            "Write a shell command.",
        )
        .at(keys));
    }
    refuse_nul(command, keys)
}

pub(super) fn refuse_nul(text: &str, keys: &[&str]) -> Result<(), Problem> {
    if text.contains('\0') {
        return Err(Problem::new("no program can be given a NUL character", "Remove it.").at(keys));
    }
    Ok(())
}

pub(super) fn is_variable_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
