//! The variables that mean something to the gate, and that `sandbox.pass_env` therefore can't name.

const TOOL_VARIABLES: &[&str] = &["PATH", "HOME"];

const SET_FOR_EACH_COMMAND: &[&str] = &[
    "PWD",
    "TMPDIR",
    "GATE_JUNIT",
    "GATE_REPORT_FD",
    "GATE_WORKSPACE",
    "GATE_LIVE_WORKSPACE",
    "GATE_LIVE_MARK",
];

const ACCESS_TO_THE_GATE: &[&str] =
    &["GATE_TOKEN", "GATE_ADDR", "GATE_HOME", "GATE_CA", "GATE_NATS", "GATE_NATS_CREDS"];

/// The gate's own, and those of the languages.
pub struct ReservedVariables {
    tools: Vec<&'static str>,
    /// Those of `tools` that commands don't get.
    search: Vec<&'static str>,
    set_for_each_command: Vec<&'static str>,
}

impl ReservedVariables {
    /// Takes what the languages add to each list.
    pub fn new(tools: &[&'static str], set_for_each_command: &[&'static str]) -> Self {
        Self {
            tools: [TOOL_VARIABLES, tools].concat(),
            search: Vec::new(),
            set_for_each_command: [SET_FOR_EACH_COMMAND, set_for_each_command].concat(),
        }
    }

    /// Adds those that only guide the search for tools. Commands get one only if the contract passes it on.
    pub fn with_search_variables(mut self, names: Vec<&'static str>) -> Self {
        self.tools.extend(&names);
        Self { search: names, ..self }
    }

    pub fn search_variables(&self) -> &[&'static str] {
        &self.search
    }

    /// The dispatcher's variables that say where tools are.
    pub fn tool_variables(&self) -> &[&'static str] {
        &self.tools
    }

    pub fn is_tool_variable(&self, name: &str) -> bool {
        self.tools.contains(&name)
    }

    /// Why `sandbox.pass_env` can't name this variable. `None` when it can.
    pub fn why_never_passed(&self, name: &str) -> Option<&'static str> {
        if self.is_tool_variable(name) && !self.search.contains(&name) {
            Some(
                "it says where tools are, so commands already get it from the machine whose tools they use",
            )
        } else if self.set_for_each_command.contains(&name) {
            Some("the gate sets it for each command")
        } else if ACCESS_TO_THE_GATE.contains(&name) {
            Some("it would let the code under test reach the gate that judges it")
        } else {
            None
        }
    }
}
