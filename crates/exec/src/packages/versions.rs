//! The versions of tools that the gate can work with.

use crate::toolbox::Toolbox;
use gate_verdict::{Code, GateError};

impl Toolbox {
    /// Whether `version`, such as `1.22rc1`, comes before `other`. One that is no number does not.
    pub fn is_older(version: &str, other: &str) -> bool {
        let version = numbers(version);
        !version.is_empty() && version < numbers(other)
    }

    /// A gate error, if `version` of the test runner or runtime `name` is known to be before `oldest`.
    pub fn require_version(name: &str, version: &str, oldest: &str) -> Result<(), GateError> {
        if !Self::is_older(version, oldest) {
            return Ok(());
        }
        let reason = format!(
            "{name} {version} is too old: the gate follows single tests with {name} {oldest} and later"
        );
        let fix = "Upgrade it, or set `runner = \"command\"`, with the project's own test command as `command`.";
        Err(GateError::new(Code::ToolMissing, reason, fix))
    }
}

fn numbers(version: &str) -> Vec<u32> {
    let end = version.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(version.len());
    version[..end].split('.').map_while(|part| part.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_compared_as_numbers() {
        for (version, other) in [("1.9.7", "1.21"), ("1.20rc1", "1.21"), ("0.34.6", "1")] {
            assert!(Toolbox::is_older(version, other), "{version}");
        }
        for (version, other) in [("1.21rc2", "1.21"), ("27.0.0-next.1", "27"), ("", "6")] {
            assert!(!Toolbox::is_older(version, other), "{version}");
        }
    }
}
