//! The machine whose tools a task uses.

use crate::variables::Variables;
use gate_contract::ReservedVariables;
use gate_snapshot::Digest;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// The variables that commands get from outside the contract.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Host {
    /// Those that say where tools are, on the machine whose tools are used.
    tools: BTreeMap<String, String>,
    /// Never written with the rest, since they may be secrets.
    #[serde(skip)]
    dispatchers: Variables,
}

impl Host {
    /// This process's tools.
    pub fn current(reserved: &ReservedVariables) -> Self {
        let mut host = Self::default();
        for &name in reserved.tool_variables() {
            if let Ok(value) = std::env::var(name) {
                host.tools.insert(name.to_owned(), value);
            }
        }
        host
    }

    /// The same, with those of `variables` that say where tools are laid over it.
    pub fn with(
        mut self,
        variables: impl IntoIterator<Item = (String, String)>,
        reserved: &ReservedVariables,
    ) -> Self {
        let given: BTreeMap<String, String> =
            variables.into_iter().filter(|(name, _)| reserved.is_tool_variable(name)).collect();
        // What guides the search belongs with the PATH that it was set beside.
        if given.contains_key("PATH") {
            self = self.without(reserved.search_variables());
        }
        self.tools.extend(given);
        self
    }

    /// The same tools, for a dispatcher with these variables.
    pub fn passing(self, dispatchers: Variables) -> Self {
        Self { dispatchers, ..self }
    }

    pub fn tool_variables(&self) -> &BTreeMap<String, String> {
        &self.tools
    }

    /// The values of `sandbox.pass_env`.
    pub fn passed_variables(&self) -> &BTreeMap<String, String> {
        &self.dispatchers.passed
    }

    /// The names of the dispatcher's variables that commands don't get.
    pub fn withheld_variables(&self) -> impl Iterator<Item = &str> {
        self.dispatchers.withheld.iter().map(String::as_str)
    }

    /// Covers every value that commands get, for the keys of cached results.
    pub fn digest(&self) -> Digest {
        Digest::of(format!("{:?}", (&self.tools, self.passed_variables())))
    }

    pub fn folder(&self, variable: &str) -> Option<&Path> {
        self.tools.get(variable).map(Path::new).filter(|folder| folder.is_absolute())
    }

    pub fn home(&self) -> &Path {
        self.folder("HOME").unwrap_or(Path::new("/home/gate"))
    }

    pub(crate) fn without(&self, names: &[&str]) -> Self {
        let mut host = self.clone();
        host.tools.retain(|name, _| !names.contains(&name.as_str()));
        host
    }

    /// A relative entry would let the delivery supply the tools.
    pub fn path(&self) -> Vec<PathBuf> {
        let path = self.tools.get("PATH").map_or("/usr/local/bin:/usr/bin:/bin", String::as_str);
        std::env::split_paths(path).filter(|folder| folder.is_absolute()).collect()
    }
}
