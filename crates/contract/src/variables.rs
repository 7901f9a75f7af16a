//! The variables that mean something to the gate, and that `sandbox.pass_env` therefore can't name.

/// The dispatcher's variables that say where tools are.
pub const TOOL_VARIABLES: &[&str] = &[
    "PATH",
    "HOME",
    "PYENV_ROOT",
    "PYENV_VERSION",
    "CARGO_HOME",
    "RUSTUP_HOME",
    "RUSTUP_TOOLCHAIN",
    "GOPATH",
    "GOMODCACHE",
    "JAVA_HOME",
];

const SET_FOR_EACH_COMMAND: &[&str] = &[
    "PWD",
    "TMPDIR",
    "VIRTUAL_ENV",
    "GATE_JUNIT",
    "GATE_REPORT_FD",
    "GATE_WORKSPACE",
    "GATE_LIVE_WORKSPACE",
    "GATE_LIVE_MARK",
];

const ACCESS_TO_THE_GATE: &[&str] =
    &["GATE_TOKEN", "GATE_ADDR", "GATE_HOME", "GATE_CA", "GATE_NATS", "GATE_NATS_CREDS"];

/// Why `sandbox.pass_env` can't name this variable. `None` when it can.
pub fn why_never_passed(name: &str) -> Option<&'static str> {
    if TOOL_VARIABLES.contains(&name) {
        Some(
            "it says where tools are, so commands already get it from the machine whose tools they use",
        )
    } else if SET_FOR_EACH_COMMAND.contains(&name) {
        Some("the gate sets it for each command")
    } else if ACCESS_TO_THE_GATE.contains(&name) {
        Some("it would let the code under test reach the gate that judges it")
    } else {
        None
    }
}
