//! The test commands that any project may have: in a makefile, a justfile, a script or a workflow.

use super::workflows;
use crate::suggesting::calls::is_among;
use gate_ecosystem::{ProjectFolder, TestScript, is_named_for_tests, words_of};
use gate_verdict::wording;
use regex::Regex;
use std::collections::BTreeMap;
use std::sync::LazyLock;

const GOALS: &[&str] = &["test", "tests", "check"];
const SCRIPTS: &[&str] = &[
    "scripts/test",
    "scripts/test.sh",
    "scripts/tests.sh",
    "script/test",
    "bin/test",
    "test.sh",
    "run_tests.sh",
    "run-tests.sh",
    "runtests.sh",
    "test/run",
    "test/run.sh",
    "tests/run",
    "tests/run.sh",
];
/// A target with one of these in its name makes nothing that the tests load.
const NOT_BUILDING: &str = "check clean* cov* deps dev* doc* env flake8 fmt format init install lint* mypy requirements style type* venv vet";
const NEVER_IN_A_BUILD: &str = "install sync ci venv virtualenv docker docker-compose curl wget test pytest unittest jest vitest mocha";
const DEEPEST_RECIPE: usize = 8;

pub(super) fn find(project: &ProjectFolder<'_>) -> Vec<TestScript> {
    let mut scripts = Vec::new();
    let makefile = ["GNUmakefile", "makefile", "Makefile"].map(|name| project.text(name)).concat();
    for goal in GOALS {
        let Some(needed) = prerequisites(&makefile, goal) else { continue };
        let builds: Vec<String> =
            needed.into_iter().filter(|target| is_a_build(project, target)).collect();
        // The frozen files have other times than those in the workspace.
        let line = wording::shell_line(
            ["make", "--always-make"].into_iter().chain(builds.iter().map(String::as_str)),
        );
        scripts.push(TestScript {
            build: (!builds.is_empty()).then_some(line),
            ..TestScript::called(format!("make {goal}"))
        });
    }

    let justfile = ["justfile", "Justfile", ".justfile"].map(|name| project.text(name)).concat();
    scripts.extend(GOALS.iter().find_map(|goal| of_just(&justfile, goal)));

    for script in SCRIPTS.iter().filter(|script| project.text(script).starts_with("#!")) {
        scripts.push(TestScript::called(format!("./{script}")));
    }
    if project.folder.is_root() {
        scripts.extend(workflows::test_steps(project));
    }
    scripts
}

/// Those of each rule for `goal`, with the makefile's plain variables spelled out. `None` without such a rule.
fn prerequisites(makefile: &str, goal: &str) -> Option<Vec<String>> {
    let text = makefile.replace("\\\n", " ");
    let value_of = |name: &str| {
        let mut assignments = text.lines().filter_map(|line| line.split_once('='));
        assignments
            .find(|(left, _)| left.trim_end_matches([':', '?', ' ', '\t']) == name)
            .map(|(_, value)| value)
    };
    let rules = text
        .lines()
        .filter(|line| !line.starts_with(['\t', '#']))
        .filter_map(|line| line.split_once(':'));
    let mut own = rules
        .filter(|(targets, rest)| {
            !rest.starts_with('=') && targets.split_whitespace().any(|it| it == goal)
        })
        .peekable();
    own.peek()?;
    let mut needed = Vec::new();
    for word in own
        .filter_map(|(_, rest)| rest.split(['#', ';']).next())
        .filter(|it| !it.contains('='))
        .flat_map(str::split_whitespace)
    {
        let name = word.strip_prefix("$(").and_then(|rest| rest.strip_suffix(')'));
        let words = name.map_or(Some(word), value_of).filter(|words| !words.contains(['$', '|']));
        needed.extend(words.unwrap_or_default().split_whitespace().map(str::to_owned));
    }
    Some(needed)
}

/// Whether making `target` runs something that neither tests, checks nor installs.
fn is_a_build(project: &ProjectFolder<'_>, target: &str) -> bool {
    if is_named_for_tests(target)
        || words_of(target).iter().any(|word| is_among(NOT_BUILDING, word))
    {
        return false;
    }
    let calls = (project.calls_of)(project.folder, &wording::shell_line(["make", target]));
    let words =
        || calls.iter().skip(1).flat_map(|call| [&call.program].into_iter().chain(&call.arguments));
    words().next().is_some() && !words().any(|word| is_among(NEVER_IN_A_BUILD, word))
}

fn of_just(justfile: &str, goal: &str) -> Option<TestScript> {
    static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?m)^(export )?([\w-]+) *:= *["']([^"'\n]*)["'] *$"#).unwrap()
    });
    static USE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{\{ *(.*?) *\}\}").unwrap());
    let (mut known, mut variables) = (BTreeMap::new(), BTreeMap::new());
    for found in ASSIGNMENT.captures_iter(justfile) {
        known.insert(found[2].to_owned(), found[3].to_owned());
        if found.get(1).is_some() {
            variables.insert(found[2].to_owned(), found[3].to_owned());
        }
    }
    let lines = recipe(justfile, goal, 0)?;
    let line = USE.replace_all(&lines, |found: &regex::Captures<'_>| {
        known.get(&found[1]).cloned().unwrap_or_default()
    });
    Some(TestScript { variables, ..TestScript::new(format!("`just {goal}`"), line) })
}

/// The lines of a recipe, after those of the recipes that it depends on. Each recipe starts in the justfile's folder.
fn recipe(justfile: &str, name: &str, depth: usize) -> Option<String> {
    let is_its_head = |line: &&str| {
        let head = line.trim_start_matches('@');
        head.split([' ', ':']).next() == Some(name) && head.contains(':') && !head.contains(":=")
    };
    let mut lines = justfile.lines().skip_while(|line| !is_its_head(line));
    let needed = lines.next()?.rsplit(':').next().unwrap_or_default();
    let mut text = String::new();
    for other in needed
        .split(|c: char| c.is_whitespace() || "()".contains(c))
        .filter(|_| depth < DEEPEST_RECIPE)
    {
        text.extend(recipe(justfile, other, depth + 1).filter(|_| !other.is_empty()));
    }
    for line in lines.take_while(|line| line.is_empty() || line.starts_with([' ', '\t'])) {
        let line = line.trim_start().trim_start_matches(['@', '-']);
        text += line;
        text += "\n";
        let folder = line.strip_prefix("cd ").and_then(|rest| rest.split_once("&&"));
        for _ in
            folder.into_iter().flat_map(|(folder, _)| folder.trim().trim_matches('/').split('/'))
        {
            text += "cd ..\n";
        }
    }
    Some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_recipe_has_its_variables_and_the_recipes_that_it_depends_on() {
        let justfile = "export MODE := \"fast\"\nrunner := 'pytest'\n\ntest *args: web\n    @{{ runner }} {{args}}\n\n\
                        web:\n    cd web && npm test\n\nlint:\n    ruff\n";
        let script = of_just(justfile, "test").unwrap();
        assert_eq!(
            script.line.split_whitespace().collect::<Vec<_>>().join(" "),
            "cd web && npm test cd .. pytest"
        );
        assert_eq!(script.variables["MODE"], "fast");
    }
}
