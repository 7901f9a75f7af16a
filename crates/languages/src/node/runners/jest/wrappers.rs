//! Programs that work out a configuration for jest, and then start it.

use crate::node::manifest;
use crate::node::tools::node_package;
use gate_ecosystem::{Invocation, Scope};
use gate_exec::Toolbox;
use gate_verdict::GateError;
use std::path::PathBuf;

pub(super) struct Wrapper {
    pub program: &'static str,
    package: &'static str,
    /// What starts jest in the same process, where the program itself would start another. The last is today's.
    scripts: &'static [&'static str],
}

pub(super) const WRAPPERS: &[Wrapper] = &[
    Wrapper { program: "react-scripts", package: "react-scripts", scripts: &["scripts/test.js"] },
    Wrapper {
        program: "craco",
        package: "@craco/craco",
        scripts: &["scripts/test.js", "dist/scripts/test.js"],
    },
    Wrapper {
        program: "react-app-rewired",
        package: "react-app-rewired",
        scripts: &["scripts/test.js"],
    },
];

impl Wrapper {
    /// The one that the baseline's test script calls.
    pub(super) fn of(scope: &dyn Scope) -> Option<&'static Self> {
        let script = manifest::test_script(&*scope.task_spec().baseline, scope.folder());
        WRAPPERS.iter().find(|it| it.is_started_by(scope.call()) || it.is_named_in(&script))
    }

    pub(super) fn script(&self, tools: &Toolbox) -> Result<PathBuf, GateError> {
        let package = node_package(tools, self.package)?;
        let mut scripts = self.scripts.iter().map(|script| package.join(script));
        // Nothing can be seen in a zip file.
        let newest = scripts.next_back().unwrap_or_default();
        Ok(scripts.find(|script| script.is_file()).unwrap_or(newest))
    }

    pub(super) fn is_started_by(&self, call: &Invocation) -> bool {
        call.tool() == self.program && call.has("test")
    }

    pub(super) fn is_named_in(&self, script: &str) -> bool {
        script.contains(&format!("{} test", self.program))
    }
}
