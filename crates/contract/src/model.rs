//! The structure of a contract. Doc comments here become the JSON Schema's descriptions and the help in errors.

use crate::{Folder, Pattern, Service, Size, Timeout};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

/// What a delivery must meet to be verified.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Contract {
    /// The schema's address, for editors. The gate ignores it.
    #[serde(rename = "$schema", skip_serializing)]
    pub schema: Option<String>,
    /// The task in a sentence or two. It opens the brief.
    pub description: Option<String>,
    /// L1: files that must exist, and files that must not change.
    pub artifacts: Option<Artifacts>,
    /// L2: syntax and lint of the changed files. On without this table.
    #[serde(rename = "static")]
    pub static_analysis: Option<StaticAnalysis>,
    /// L3: the locked tests. Write one [tests] table, or a [[tests]] table for each suite.
    #[serde(with = "crate::suites", skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "crate::suites::schema")]
    pub tests: Vec<Tests>,
    /// Servers for the suites that name them, and for [integration]. Each run has its own.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub services: BTreeMap<String, Service>,
    /// L4: a command that is run against live services.
    pub integration: Option<Integration>,
    /// The project's own rules, such as a type checker. In TOML each is a [[checks]] table.
    pub checks: Vec<Check>,
    /// Further tries after a failure at each layer.
    pub retries: Retries,
    /// Has the gate install the packages itself, in place of using those in the workspace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub environment: Option<EnvironmentSettings>,
    /// What commands can see and use.
    pub sandbox: SandboxSettings,
}

/// The layers, cheapest first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub enum Layer {
    L1,
    L2,
    L3,
    L4,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Artifacts {
    /// A list of files, folders or globs that must exist, such as ["src/app.py"].
    pub paths: Vec<Pattern>,
    /// The least lines of code for each path, such as { "src/app.py" = 20 }. Blank lines and comments don't count.
    pub min_lines: BTreeMap<Pattern, u32>,
    /// A list of files, folders or globs that must not change, such as ["migrations/**"].
    pub forbid: Vec<Pattern>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StaticAnalysis {
    /// A list of linters, from "ruff" and "eslint". By default ruff, and eslint where the project configures it. An empty list checks syntax only.
    pub linters: Option<Vec<Linter>>,
    /// A list of files, folders or globs that L2 leaves alone, such as ["templates/**"].
    pub exclude: Vec<Pattern>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Linter {
    Ruff,
    Eslint,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Tests {
    /// What verdicts call this suite, such as "backend". Each of several suites needs one.
    pub name: Option<String>,
    /// The suite's folder, such as "backend". Its commands, paths, packages and linters are this folder's.
    pub dir: Option<Folder>,
    /// The test runner, such as "pytest". By default the one that the baseline uses.
    pub runner: Option<Runner>,
    /// A list of the files, folders or globs that hold the tests and their data, such as ["tests"]. All are locked.
    pub paths: Vec<Pattern>,
    /// A list of further arguments for the runner, one word each, such as ["-m", "not slow"].
    pub args: Vec<String>,
    /// For the runners "junit", "tap" and "command": the shell command that runs the tests, such as "make test".
    pub command: Option<String>,
    /// For the runner "junit": the files that the command writes, such as "target/surefire-reports". By default the
    /// one at $GATE_JUNIT, and any other XML report in the workspace.
    pub report: Option<Pattern>,
    /// A list of files or test ids that must pass. When given, other tests that failed at the baseline are
    /// tolerated, so [] means "no regressions". When absent, no test may fail.
    pub must_pass: Option<Vec<String>>,
    /// A list of the ids of tests that are known not to pass in the sandbox, such as those that need a database.
    /// Each is tolerated as long as it does not pass at the baseline either.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub known_failures: Vec<String>,
    /// What new tests must do: "must-pass", or "must-fail" when the task is to write tests that today's code fails.
    pub new: NewTests,
    /// When a locked file is edited: "reject", or "restore" to judge by the originals and then run the edited ones.
    pub on_edit: OnEdit,
    /// A list of locked files that this task may change, such as ["tests/test_old.py"].
    pub unlock: Vec<Pattern>,
    /// A folder outside the workspace, relative to the contract, whose tests the worker never sees.
    pub hidden: Option<PathBuf>,
    /// A shell command that builds what the tests load, such as "npm run build".
    pub build: Option<String>,
    /// A list of the files, folders or globs that `build` reads, such as ["src/**/*.c"]. It runs again only when one of
    /// them changes. By default it reads every file but the documentation and the tests.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub build_inputs: Vec<Pattern>,
    /// A list of the names of the [services] that this suite needs, such as ["db"].
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub services: Vec<String>,
    /// A shell command that runs before each run of the tests, once the services are ready, such as "alembic upgrade head".
    pub before: Option<String>,
    /// Environment variables for this suite, such as { DATABASE_URL = "${DB_URL}" }. ${NAME} stands for a variable of
    /// one of its services.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// How long one run of the suite may take, such as "10m", which is the default.
    pub timeout: Option<Timeout>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Runner {
    Pytest,
    Unittest,
    Node,
    Jest,
    Vitest,
    Mocha,
    Cargo,
    Go,
    Maven,
    Tap,
    Junit,
    Command,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum NewTests {
    #[default]
    MustPass,
    MustFail,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnEdit {
    #[default]
    Reject,
    Restore,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Integration {
    /// The shell command that judges the services, such as "python e2e/check.py". Exit status 0 passes.
    pub command: String,
    /// A list of files, folders or globs that must not change, such as ["e2e"]. A script that the command names is
    /// locked anyway, unless it is an artifact.
    #[serde(default)]
    pub lock: Vec<Pattern>,
    /// How long the services may take to get ready, and then the command to run, such as "120s", the default.
    pub timeout: Option<Timeout>,
    /// The services to start first, each a table under its name. A service named "api" has its port in PORT_API.
    #[serde(default)]
    pub services: BTreeMap<String, Service>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Check {
    /// What verdicts call this check, such as "types".
    pub name: String,
    /// The layer at whose end it runs, such as "L2", which is the default.
    #[serde(default = "default_check_layer")]
    pub layer: Layer,
    /// The shell command, such as "mypy src".
    pub command: String,
    /// The folder that it runs in, such as "backend". It has that folder's packages.
    pub dir: Option<Folder>,
    /// How it is judged: "exit-code", or "sarif" for a report on standard output in which only new findings count.
    #[serde(default)]
    pub format: CheckFormat,
    /// A list of files, folders or globs that must not change, such as ["tools/lint"]. What the command runs is locked
    /// anyway, unless it is an artifact.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lock: Vec<Pattern>,
    /// What to tell the worker when it fails.
    pub hint: Option<String>,
    /// How long it may take, such as "10m", which is the default.
    pub timeout: Option<Timeout>,
}

fn default_check_layer() -> Layer {
    Layer::L2
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum CheckFormat {
    #[default]
    ExitCode,
    Sarif,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "UPPERCASE")]
pub struct Retries {
    /// A whole number of further tries after a failure at L1. The default is 3.
    pub l1: u32,
    /// A whole number of further tries after a failure at L2. The default is 3.
    pub l2: u32,
    /// A whole number of further tries after a failure at L3. The default is 2.
    pub l3: u32,
    /// A whole number of further tries after a failure at L4. The default is 1.
    pub l4: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxSettings {
    /// A shell command that runs in the sandbox before the project's code does, such as "make locales".
    pub prepare: Option<String>,
    /// true lets commands use the host's network. The default is false.
    pub network: bool,
    /// The most memory that one command and its children may use, such as "4GiB". By default half of the machine's.
    pub memory: Option<Size>,
    /// The most processes and threads that one command may have at once, such as 2048, which is the default.
    pub processes: Option<NonZeroU32>,
    /// The most that one command may print, such as "256MiB", which is the default.
    pub output: Option<Size>,
    /// The most that one command may write to files, such as "16GiB", which is the default.
    pub disk: Option<Size>,
    /// Environment variables with text values, such as { APP_ENV = "test" }.
    pub env: BTreeMap<String, String>,
    /// A list of variables to take from the dispatcher, such as ["DATABASE_URL"]. Their values are masked in all output.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pass_env: Vec<String>,
    /// A list of absolute host paths to show read-only, such as ["/opt/fixtures"].
    pub read: Vec<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EnvironmentSettings {
    /// The shell command that installs the packages, such as "npm ci". It runs in a sandbox with the network on.
    pub setup: String,
    /// A list of the files or globs whose content decides what it installs, such as ["package.json", "package-lock.json"].
    /// By default the usual manifests and lock files of Python, Node, Rust and Go.
    pub lock: Option<Vec<Pattern>>,
    /// How long it may take, such as "10m", which is the default.
    pub timeout: Option<Timeout>,
}

impl EnvironmentSettings {
    pub fn time_limit(&self) -> Timeout {
        self.timeout.unwrap_or(Timeout::DEFAULT)
    }
}

impl Contract {
    /// The layers that this contract configures, in the order they run.
    pub fn layers(&self) -> Vec<Layer> {
        let has_table = |layer| match layer {
            Layer::L1 => {
                self.artifacts.as_ref().is_some_and(|artifacts| *artifacts != Artifacts::default())
            }
            Layer::L2 => true,
            Layer::L3 => !self.tests.is_empty(),
            Layer::L4 => self.integration.is_some(),
        };
        Layer::ALL
            .into_iter()
            .filter(|&layer| has_table(layer) || self.checks_at(layer).next().is_some())
            .collect()
    }

    /// The folder of hidden tests. Only one suite can have some.
    pub fn hidden_tests(&self) -> Option<&Path> {
        self.tests.iter().find_map(|tests| tests.hidden.as_deref())
    }

    pub fn checks_at(&self, layer: Layer) -> impl Iterator<Item = &Check> {
        self.checks.iter().filter(move |check| check.layer == layer)
    }

    /// Everything that must exist: `artifacts.paths`, and what only `min_lines` names.
    pub fn artifact_patterns(&self) -> impl Iterator<Item = &Pattern> {
        self.artifacts.iter().flat_map(|artifacts| {
            artifacts
                .paths
                .iter()
                .chain(artifacts.min_lines.keys().filter(|path| !artifacts.paths.contains(path)))
        })
    }
}

impl Layer {
    pub const ALL: [Self; 4] = [Self::L1, Self::L2, Self::L3, Self::L4];
}

impl fmt::Display for Layer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }
}

impl fmt::Display for Runner {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl Runner {
    /// Whether the contract says how to start it.
    pub fn needs_a_command(self) -> bool {
        matches!(self, Self::Tap | Self::Junit | Self::Command)
    }
}

impl Tests {
    /// `None` leaves it to the project's files.
    pub fn named_runner(&self) -> Option<Runner> {
        self.runner.or(self.command.as_ref().map(|_| Runner::Junit))
    }

    /// `command` followed by `args`. Empty where the gate starts the test runner itself.
    pub fn own_command(&self) -> String {
        let arguments = self
            .args
            .iter()
            .filter_map(|argument| shlex::try_quote(argument).ok())
            .map(String::from);
        let words =
            self.command.iter().map(|command| command.trim_end().to_owned()).chain(arguments);
        words.filter(|_| self.command.is_some()).collect::<Vec<_>>().join(" ")
    }

    pub fn time_limit(&self) -> Timeout {
        self.timeout.unwrap_or(Timeout::DEFAULT)
    }
}

impl Check {
    /// Those of `lock`, given from the top of the workspace.
    pub fn locked_paths(&self) -> Vec<Pattern> {
        let folder = self.dir.clone().unwrap_or_default();
        self.lock.iter().map(|pattern| folder.join(pattern)).collect()
    }

    /// Its command, as it is typed at the top of the workspace.
    pub fn command_from_the_top(&self) -> String {
        self.dir.clone().unwrap_or_default().command_from_the_top(&self.command)
    }

    pub fn time_limit(&self) -> Timeout {
        self.timeout.unwrap_or(Timeout::DEFAULT)
    }
}

impl Integration {
    pub fn time_limit(&self) -> Timeout {
        self.timeout.unwrap_or(Timeout::from_secs(120))
    }
}

impl Retries {
    pub fn at(&self, layer: Layer) -> u32 {
        match layer {
            Layer::L1 => self.l1,
            Layer::L2 => self.l2,
            Layer::L3 => self.l3,
            Layer::L4 => self.l4,
        }
    }
}

impl Default for Retries {
    fn default() -> Self {
        Self { l1: 3, l2: 3, l3: 2, l4: 1 }
    }
}
