//! The test commands that any project may have: in a makefile, a justfile, a script or a workflow.

use super::workflows;
use gate_ecosystem::{ProjectFolder, TestScript};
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
const DEEPEST_RECIPE: usize = 8;

pub(super) fn find(project: &ProjectFolder<'_>) -> Vec<TestScript> {
    let mut scripts = Vec::new();
    let makefile = ["GNUmakefile", "makefile", "Makefile"].map(|name| project.text(name)).concat();
    let has_goal = |goal: &&&str| {
        let targets = makefile
            .lines()
            .filter_map(|line| line.split_once(':'))
            .filter(|(_, rest)| !rest.starts_with('='));
        targets
            .filter(|(names, _)| !names.starts_with(['\t', '#']))
            .any(|(names, _)| names.split_whitespace().any(|name| name == **goal))
    };
    scripts.extend(
        GOALS.iter().filter(has_goal).map(|goal| TestScript::called(format!("make {goal}"))),
    );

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
