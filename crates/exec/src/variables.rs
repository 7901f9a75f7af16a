//! What a task keeps of its dispatcher's variables: the values that the contract names, and the names of the others.

use gate_contract::{Contract, ReservedVariables};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

/// Every command has one, whatever the dispatcher's is.
pub(crate) const LOCALE: &str = "LANG";
/// Every command has these too, with the name of the account that it runs under.
pub(crate) const USER_NAMES: [&str; 2] = ["USER", "LOGNAME"];

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Variables {
    /// Those that commands get. They may be secrets.
    pub passed: BTreeMap<String, String>,
    /// Those that were not empty, that commands don't get, and that `sandbox.pass_env` could name.
    pub withheld: BTreeSet<String>,
}

impl Variables {
    /// Every variable of this process, before a contract has said which of them commands get.
    pub fn of_this_process() -> Self {
        let mut all = Self::default();
        for (name, value) in std::env::vars_os() {
            let Ok(name) = name.into_string() else { continue };
            match value.into_string() {
                Ok(value) => _ = all.passed.insert(name, value),
                Err(_) => _ = all.withheld.insert(name),
            }
        }
        all
    }

    /// Drops every value that `contract` does not name.
    pub fn narrowed_to(self, contract: &Contract, reserved: &ReservedVariables) -> Self {
        let Self { passed: offered, mut withheld } = self;
        let mut passed = BTreeMap::new();
        for (name, value) in offered {
            if contract.sandbox.pass_env.contains(&name) {
                passed.insert(name, value);
            } else if !value.is_empty() {
                withheld.insert(name);
            }
        }
        withheld.retain(|name| {
            let is_given = passed.contains_key(name)
                || contract.sandbox.env.contains_key(name)
                || name == LOCALE
                || USER_NAMES.contains(&name.as_str());
            !is_given && reserved.why_never_passed(name).is_none()
        });
        Self { passed, withheld }
    }

    /// Both together. Where both have a value, that of `newer` counts.
    pub fn updated_by(mut self, newer: Self) -> Self {
        self.passed.extend(newer.passed);
        self.withheld.extend(newer.withheld);
        self
    }
}

/// Shows no value.
impl fmt::Debug for Variables {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Variables")
            .field("passed", &self.passed.keys())
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_named_values_are_kept_and_none_is_printed() {
        let contract =
            "[static]\n[sandbox]\npass_env = ['NAMED', 'BLANK', 'UNSET']\nenv = { FIXED = 'a' }";
        let offered = [
            ("NAMED", "first-value"),
            ("BLANK", ""),
            ("OTHER", "second-value"),
            ("EMPTY", ""),
            ("FIXED", "b"),
            ("PATH", "/bin"),
            ("GATE_TOKEN", "third-value"),
        ];
        let passed = offered.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        let reserved = ReservedVariables::new(&[], &[]);
        let kept = Variables { passed, withheld: ["ELSEWHERE".to_owned()].into() }
            .narrowed_to(&Contract::parse("contract", contract, &reserved).unwrap(), &reserved);
        assert_eq!(Vec::from_iter(kept.passed.keys()), ["BLANK", "NAMED"]);
        assert_eq!(Vec::from_iter(&kept.withheld), ["ELSEWHERE", "OTHER"]);
        assert!(!format!("{kept:?}").contains("-value"));
    }
}
