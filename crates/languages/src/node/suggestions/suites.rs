//! The suite that runs what a call of a JavaScript test runner runs.

use crate::node::runners::files;
use crate::node::syntax::is_script;
use crate::suggesting::calls::{Needless, ToolCall, is_among, line_of, plain_arguments};
use crate::suggesting::{owned, suite, suite_by_command};
use gate_contract::{Runner, Tests};
use gate_ecosystem::{Invocation, ProjectFolder, is_named_for_tests, words_of};
use gate_snapshot::{RelPath, Tree};

/// They only change what is printed or measured, or keep the test runner waiting.
const NEEDLESS_FOR_JEST: Needless = Needless {
    flags: "--coverage --collectCoverage --no-coverage --watch* --verbose --silent --colors --color --ci --bail --no-cache \
        --passWithNoTests --logHeapUsage -u --updateSnapshot",
    with_a_value: "--coverage* --collectCoverageFrom --reporters --outputFile",
};
const NEEDLESS_FOR_VITEST: Needless = Needless {
    flags: "run watch dev --run --watch -w --ui --coverage --coverage.enabled --silent --passWithNoTests -u --update",
    with_a_value: "--coverage.* --reporter --outputFile* --bail",
};
const NEEDLESS_FOR_MOCHA: Needless = Needless {
    flags: "--watch -w --bail -b --colors --color -c --no-colors --growl",
    with_a_value: "--reporter -R --reporter-option* -O",
};
const NEEDLESS_FOR_NODE: Needless = Needless {
    flags: "--test --watch --experimental-test-coverage",
    with_a_value: "--test-reporter* --test-coverage-* --test-concurrency",
};
const NEEDLESS_FOR_TAP: Needless = Needless {
    flags: "--watch --verbose -v --tap --fail-fast --coverage --cov --100 --check-coverage",
    with_a_value: "--reporter -R -R* --coverage-report",
};
/// Node's options whose value is a word of its own.
const NODE_OPTIONS_WITH_A_VALUE: &str = "--require -r --import --loader --experimental-loader --conditions -C --env-file \
     --test-name-pattern --test-timeout";
/// Those that the gate can only judge by their exit status.
const OTHER_TEST_RUNNERS: &str =
    "electron-mocha jasmine karma lab nodeunit testem ts-mocha uvu vows web-test-runner wtr zora";
/// Those that run tests when their first word says so.
const WRAPPERS: &str = "aegir bun craco deno ember kcd-scripts ng react-app-rewired react-scripts tsdx dts vue-cli-service";

pub(super) fn for_call(project: &ProjectFolder<'_>, call: &Invocation) -> Vec<Tests> {
    let by_status = |program: &str, arguments: &[String]| {
        suite_by_command(Runner::Command, line_of(program, arguments))
    };
    if let Some(tool) = ToolCall::of(call, "jest") {
        let arguments = tool.arguments_without(&NEEDLESS_FOR_JEST);
        return vec![with_targets(Runner::Jest, &arguments), by_status("jest --ci", &arguments)];
    }
    if let Some(tool) = ToolCall::of(call, "vitest").filter(|tool| !tool.has("bench")) {
        let arguments = tool.arguments_without(&NEEDLESS_FOR_VITEST);
        return vec![with_targets(Runner::Vitest, &arguments), by_status("vitest run", &arguments)];
    }
    if let Some(tool) = ToolCall::of(call, "mocha _mocha") {
        let arguments = tool.arguments_without(&NEEDLESS_FOR_MOCHA);
        return vec![suite(Runner::Mocha, arguments.clone()), by_status("mocha", &arguments)];
    }
    if let Some(tool) = ToolCall::of(call, "ava borp qunit tape tap") {
        let arguments = tool.arguments_without(&NEEDLESS_FOR_TAP);
        let printing_tap = match tool.tool {
            "ava" => "ava --tap",
            "borp" => "borp --reporter=tap",
            "tap" => "tap --reporter=tap",
            other => other,
        };
        return vec![
            suite_by_command(Runner::Tap, line_of(printing_tap, &arguments)),
            by_status(tool.tool, &arguments),
        ];
    }
    if let Some(tool) = ToolCall::of(call, OTHER_TEST_RUNNERS) {
        return vec![by_status(tool.tool, &tool.arguments)];
    }
    if let Some(tool) = ToolCall::of(call, WRAPPERS)
        && tool.arguments.first().is_some_and(|word| matches!(&**word, "test" | "test:unit"))
    {
        let arguments = tool.arguments_without(&NEEDLESS_FOR_JEST);
        let is_jest =
            tool.tool.ends_with("-scripts") || is_among("craco react-app-rewired", tool.tool);
        let with_jest = is_jest.then(|| suite(Runner::Jest, arguments[1..].to_vec()));
        return with_jest
            .into_iter()
            .chain([by_status(&format!("CI=true {}", tool.tool), &arguments)])
            .collect();
    }
    match ToolCall::of(call, "node tsx ts-node babel-node") {
        Some(tool) if tool.has("--test") => with_nodes_runner(&tool),
        Some(tool) => with_a_script(project, tool.tool, &tool.arguments),
        None if RelPath::new(&call.program).is_some_and(|program| is_script(&program)) => {
            with_a_script(
                project,
                "node",
                &[vec![call.program.clone()], plain_arguments(&call.arguments)].concat(),
            )
        }
        None => Vec::new(),
    }
}

/// A glob is the shell's to expand, so it becomes an entry of `paths`.
fn with_targets(runner: Runner, arguments: &[String]) -> Tests {
    let is_a_glob = |index: usize| {
        let word = &arguments[index];
        word.contains('*')
            && !word.starts_with('-')
            && !word.contains(".*")
            && (index == 0 || !arguments[index - 1].starts_with('-'))
    };
    let mut tests = suite(runner, Vec::new());
    for (index, word) in arguments.iter().enumerate() {
        match word.parse() {
            Ok(pattern) if is_a_glob(index) => tests.paths.push(pattern),
            _ => tests.args.push(word.clone()),
        }
    }
    tests
}

fn with_nodes_runner(tool: &ToolCall<'_>) -> Vec<Tests> {
    let arguments = tool.arguments_without(&NEEDLESS_FOR_NODE);
    let mut tests = suite(
        Runner::Node,
        if tool.tool == "tsx" { owned(&["--import", "tsx"]) } else { Vec::new() },
    );
    for (index, word) in arguments.iter().enumerate() {
        let is_a_value = index > 0 && is_among(NODE_OPTIONS_WITH_A_VALUE, &arguments[index - 1]);
        match word.parse() {
            Ok(pattern) if !word.starts_with('-') && !is_a_value => tests.paths.push(pattern),
            _ => tests.args.push(word.clone()),
        }
    }
    // The gate's own runner can't run tests that a build has made.
    let with_tap = line_of(&format!("{} --test --test-reporter=tap", tool.tool), &arguments);
    let plain = line_of(&format!("{} --test", tool.tool), &arguments);
    vec![tests, suite_by_command(Runner::Tap, with_tap), suite_by_command(Runner::Command, plain)]
}

/// For a script of the project's own that is named for tests.
fn with_a_script(project: &ProjectFolder<'_>, program: &str, arguments: &[String]) -> Vec<Tests> {
    let is_a_value =
        |index: usize| index > 0 && is_among(NODE_OPTIONS_WITH_A_VALUE, &arguments[index - 1]);
    let mut words = arguments.iter().enumerate();
    let Some((at, script)) =
        words.find(|(index, word)| !word.starts_with('-') && !is_a_value(*index))
    else {
        return Vec::new();
    };
    let files =
        ["", ".js", "/index.js"].map(|rest| project.folder.resolve(format!("{script}{rest}")));
    let is_there = |path: &RelPath| is_script(path) && project.baseline.manifest().contains(path);
    let text = files
        .into_iter()
        .flatten()
        .find(is_there)
        .map(|path| project.baseline.text_or_empty(&path));
    // One that is not there may be built.
    let is_code = text.is_some() || RelPath::new(script).is_some_and(|path| is_script(&path));
    if !is_code || !is_named_for_tests(script) {
        return Vec::new();
    }
    let (text, line) = (text.unwrap_or_default(), line_of(program, arguments));
    let imports =
        |name: &str| text.contains(&format!("'{name}'")) || text.contains(&format!("\"{name}\""));
    let mut suites = Vec::new();
    if imports("tape") || imports("tap") || depends_on(project, "tape") {
        suites.push(suite_by_command(Runner::Tap, &line));
    } else if imports("node:test") && program == "node" && text.contains("run(") {
        // It only starts the test files, which the gate's own runner can do too.
        suites.push(suite(Runner::Node, arguments[..at].to_vec()));
    } else if imports("node:test") && program == "node" {
        suites.push(suite_by_command(Runner::Tap, line_of("node --test-reporter=tap", arguments)));
    }
    suites.push(suite_by_command(Runner::Command, line));
    suites
}

pub(super) fn usual(project: &ProjectFolder<'_>) -> Vec<Tests> {
    let is_configured = |tool: &str| {
        let mut names =
            project.files().filter(|path| path.parent().as_ref() == Some(project.folder));
        names.any(|path| path.name().trim_start_matches('.').starts_with(tool))
    };
    let tools = [("vitest", Runner::Vitest), ("jest", Runner::Jest), ("mocha", Runner::Mocha)];
    let mut suites: Vec<Tests> = (tools.into_iter())
        .filter(|(tool, _)| is_configured(tool) || depends_on(project, tool))
        .map(|(_, runner)| suite(runner, Vec::new()))
        .collect();
    if depends_on(project, "ava") {
        suites.push(suite_by_command(Runner::Tap, "ava --tap"));
    }
    let uses_nodes_runner = |path: &RelPath| {
        has_tests(project.baseline, path)
            && project.baseline.text_or_empty(path).contains("node:test")
    };
    if project.files().any(uses_nodes_runner) {
        suites.push(suite(Runner::Node, Vec::new()));
    }
    suites
}

/// Whether this package, or a workspace around it, does.
fn depends_on(project: &ProjectFolder<'_>, package: &str) -> bool {
    files::depends_on(project.baseline, project.folder, package)
}

/// Tests that drive a browser need the running application, which is a job for `[integration]`.
pub(super) fn has_tests(tree: &dyn Tree, path: &RelPath) -> bool {
    let is_named =
        words_of(&path.name()).iter().any(|word| matches!(&**word, "test" | "tests" | "spec"));
    if !is_script(path) || !is_named && !path.is_below_any(&["test", "tests", "__tests__", "spec"])
    {
        return false;
    }
    let text = tree.text_or_empty(path);
    let drives_a_browser =
        text.contains("@playwright/test") || path.is_below_any(&["cypress", "e2e"]);
    !drives_a_browser
        && ["test(", "it(", "describe(", "assert", "expect("].iter().any(|call| text.contains(call))
}
