//! What `gate init` tries in projects of the languages that have no folder of their own here.

mod scripts;
mod workflows;

use crate::suggesting::calls::{Needless, ToolCall, is_among, line_of, plain_arguments};
use crate::suggesting::{functions, suite_by_command};
use gate_contract::{Runner, Tests};
use gate_ecosystem::{
    BreakableFunction, Invocation, ProjectFolder, ProjectKind, Suggestions, is_named_for_tests,
    words_of,
};
use gate_snapshot::{RelPath, Tree};
use regex::Regex;
use std::sync::LazyLock;

pub(super) const SUGGESTIONS: Suggestions = Suggestions {
    kinds: &[C, RUBY, PHP, SHELL, OTHER],
    scripts: scripts::find,
    ..Suggestions::NONE
};

const C_ENDINGS: &[&str] = &["c", "cc", "cpp", "cxx", "h", "hpp"];
/// Apart from the project's own build folder, whose settings are the developer's.
const BUILD_FOLDER: &str = "build-for-gate";

const C: ProjectKind = ProjectKind {
    name: "c",
    marks: &["CMakeLists.txt", "meson.build"],
    spans_subfolders: true,
    has_tests: |_, path| {
        C_ENDINGS[..4].contains(&path.extension()) && is_named_for_tests(&path.to_string())
    },
    sources: &[(C_ENDINGS, functions::in_c)],
    usual_suites: with_cmake_or_meson,
    ..ProjectKind::NONE
};

const RUBY: ProjectKind = ProjectKind {
    name: "ruby",
    marks: &["Gemfile", "Rakefile", ".rspec"],
    has_tests: |_, path| {
        let name = path.name();
        path.extension() == "rb"
            && (name.ends_with("_spec.rb")
                || name.ends_with("_test.rb")
                || name.starts_with("test_")
                || name.starts_with("spec_"))
            && !name.ends_with("helper.rb")
    },
    sources: &[(&["rb"], ruby_functions)],
    usual_suites: with_rspec_or_minitest,
    ..ProjectKind::NONE
};

const PHP: ProjectKind = ProjectKind {
    name: "php",
    marks: &["composer.json", "phpunit.xml", "phpunit.xml.dist"],
    has_tests: |_, path| path.name().ends_with("Test.php"),
    sources: &[(&["php"], php_functions)],
    usual_suites: with_phpunit,
    ..ProjectKind::NONE
};

const SHELL: ProjectKind = ProjectKind {
    name: "bats",
    has_tests: |_, path| path.extension() == "bats",
    sources: &[(&["sh", "bash", ""], shell_functions)],
    suites_for: for_a_call_of_bats,
    usual_suites: with_bats,
    ..ProjectKind::NONE
};

/// Each file that marks a project, with the command that tests it.
const OTHER_TOOLS: &[(&str, &str)] = &[
    ("mix.exs", "mix test"),
    ("Package.swift", "swift test"),
    ("build.zig", "zig build test"),
    ("pubspec.yaml", "dart test"),
    ("deno.json", "deno test --allow-all"),
    ("build.sbt", "sbt test"),
    ("dune-project", "dune test"),
    ("stack.yaml", "stack test"),
    (".busted", "busted"),
];
const OTHER_ENDINGS: &[&str] = &[
    "cs", "fs", "swift", "ex", "exs", "erl", "zig", "dart", "lua", "t", "pl", "hs", "ml", "clj",
    "jl", "R", "sh", "el", "vim", "tcl",
];

const OTHER: ProjectKind = ProjectKind {
    name: "tests",
    has_tests: |_, path| {
        OTHER_ENDINGS.contains(&path.extension())
            && (path.is_below_any(&["test", "tests", "Tests", "spec", "t"])
                || path.extension() == "cs" && is_named_for_tests(&path.name()))
    },
    sources: &[(&["sh", "bash", ""], shell_functions)],
    suites_for: for_a_call_of_a_script,
    usual_suites: with_other_tools,
    ..ProjectKind::NONE
};

fn with_cmake_or_meson(project: &ProjectFolder<'_>) -> Vec<Tests> {
    let mut suites = Vec::new();
    if project.has("CMakeLists.txt") {
        let ctest = format!("ctest --test-dir {BUILD_FOLDER} --output-on-failure");
        let switch =
            test_switch(&project.text("CMakeLists.txt")).map(|name| format!(" -D{name}=ON"));
        let build = Some(format!(
            "cmake -S . -B {BUILD_FOLDER}{} && cmake --build {BUILD_FOLDER} --parallel 4",
            switch.unwrap_or_default()
        ));
        let with_report =
            suite_by_command(Runner::Junit, format!("{ctest} --output-junit \"$GATE_JUNIT\""));
        suites.push(Tests { build: build.clone(), ..with_report });
        suites.push(Tests {
            build,
            ..suite_by_command(Runner::Command, format!("{ctest} --no-tests=error"))
        });
    }
    if project.has("meson.build") {
        suites.push(Tests {
            build: Some(format!("meson setup {BUILD_FOLDER} && meson compile -C {BUILD_FOLDER}")),
            report: format!("{BUILD_FOLDER}/meson-logs/testlog.junit.xml").parse().ok(),
            ..suite_by_command(Runner::Junit, format!("meson test -C {BUILD_FOLDER}"))
        });
    }
    suites
}

/// The option of a CMake project that turns its tests on. The shortest name is the most general one.
fn test_switch(text: &str) -> Option<String> {
    static OPTION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?i)option\s*\(\s*(\w*test(?:s|ing)?)\s").unwrap());
    OPTION.captures_iter(text).map(|found| found[1].to_owned()).min_by_key(String::len)
}

fn with_rspec_or_minitest(project: &ProjectFolder<'_>) -> Vec<Tests> {
    let uses_rspec =
        project.has("spec") && project.files().any(|path| path.name().ends_with("_spec.rb"));
    let program = match (uses_rspec, project.has("Rakefile")) {
        (true, _) => "rspec",
        (false, true) => "rake test",
        (false, false) => {
            r#"ruby -Ilib -Itest -e 'Dir["test/**/{test_*,*_test}.rb"].sort.each { |file| require "./#{file}" }'"#
        }
    };
    let mut suites = Vec::new();
    // The gems may be the system's, which Bundler need not accept.
    for prefix in project.has("Gemfile").then_some("bundle exec ").into_iter().chain([""]) {
        suites.push(suite_by_command(
            Runner::Junit,
            format!("RUBYOPT=\"$GATE_RUBYOPT\" {prefix}{program}"),
        ));
        suites.push(suite_by_command(Runner::Command, format!("{prefix}{program}")));
    }
    suites
}

fn with_phpunit(project: &ProjectFolder<'_>) -> Vec<Tests> {
    let mut programs = ["vendor/bin/pest", "vendor/bin/phpunit"].into_iter();
    let program = programs.find(|program| project.has_installed(program)).unwrap_or("phpunit");
    let is_configured = project.files().any(|path| path.name().starts_with("phpunit."));
    let folder = ["tests", "test"].into_iter().find(|folder| !is_configured && project.has(folder));
    let line = [program].into_iter().chain(folder).collect::<Vec<_>>().join(" ");
    vec![
        suite_by_command(Runner::Junit, format!("{line} --log-junit \"$GATE_JUNIT\"")),
        suite_by_command(Runner::Command, line),
    ]
}

fn for_a_call_of_bats(_project: &ProjectFolder<'_>, call: &Invocation) -> Vec<Tests> {
    let Some(bats) = ToolCall::of(call, "bats") else { return Vec::new() };
    let needless = Needless { flags: "--tap -t --pretty -p", with_a_value: "--formatter -F" };
    let arguments = bats.arguments_without(&needless);
    vec![suite_by_command(Runner::Tap, line_of(&format!("{} --tap", bats.program), &arguments))]
}

fn with_bats(project: &ProjectFolder<'_>) -> Vec<Tests> {
    let files = project.files().filter(|path| path.extension() == "bats");
    let outermost = files.filter_map(RelPath::parent).min_by_key(|folder| folder.folders().count());
    let folder = outermost.map(|folder| format!("./{}", project.as_typed(&folder)));
    vec![suite_by_command(Runner::Tap, line_of("bats --tap", &Vec::from_iter(folder)))]
}

/// For a shell script of the project's own that is named for tests.
fn for_a_call_of_a_script(project: &ProjectFolder<'_>, call: &Invocation) -> Vec<Tests> {
    let is_a_test = |script: &RelPath| {
        let (words, text) =
            (words_of(&project.as_typed(script)), project.baseline.text_or_empty(script));
        let has = |list: &str| words.iter().any(|word| is_among(list, word));
        let is_for_the_shell = script.extension() == "sh"
            || text.lines().next().is_some_and(|it| it.starts_with("#!") && it.ends_with("sh"));
        !text.is_empty()
            && is_for_the_shell
            && has("test tests spec")
            && !has("clean* env gen* init install prepare setup start stop teardown")
    };
    let is_sourced = matches!(call.name(), "." | "source");
    if is_sourced
        || !call.scripts().iter().filter_map(RelPath::new).any(|script| is_a_test(&script))
    {
        return Vec::new();
    }
    vec![suite_by_command(
        Runner::Command,
        line_of(&call.program, &plain_arguments(&call.arguments)),
    )]
}

fn with_other_tools(project: &ProjectFolder<'_>) -> Vec<Tests> {
    let mut suites = Vec::new();
    if project.files().any(|path| path.extension() == "t") && project.has("t") {
        suites.push(suite_by_command(Runner::Command, "prove -lr t"));
    }
    if project.files().any(|path| matches!(path.extension(), "csproj" | "fsproj")) {
        suites.push(suite_by_command(Runner::Command, "dotnet test --no-restore"));
    }
    let tools = OTHER_TOOLS.iter().filter(|(mark, _)| project.has(mark));
    suites.extend(tools.map(|(_, line)| suite_by_command(Runner::Command, *line)));
    suites
}

fn ruby_functions(_path: &RelPath, text: &str) -> Vec<BreakableFunction> {
    static HEAD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^ *def (?:self\.)?(\w+)[?!]?(?:\([^()\n]*\))?\r?\n").unwrap()
    });
    functions::starting_with(&HEAD, text, "raise \"broken on purpose\"\n")
}

fn php_functions(_path: &RelPath, text: &str) -> Vec<BreakableFunction> {
    static HEAD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\bfunction (\w+)\([^{};]*\{").unwrap());
    functions::starting_with(&HEAD, text, " throw new \\Error(\"broken on purpose\");")
}

fn shell_functions(path: &RelPath, text: &str) -> Vec<BreakableFunction> {
    static HEAD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?m)^(?:function )?(\w+) ?\(\) \{").unwrap());
    let is_a_script = !path.extension().is_empty()
        || text.lines().next().is_some_and(|it| it.starts_with("#!") && it.ends_with("sh"));
    if is_a_script { functions::starting_with(&HEAD, text, " exit 99;") } else { Vec::new() }
}
