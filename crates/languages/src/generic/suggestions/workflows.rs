//! The steps of a project's GitHub workflows, any of which may run its tests.

use gate_ecosystem::{ProjectFolder, TestScript};
use gate_snapshot::Tree;
use gate_verdict::wording;
use regex::Regex;
use saphyr::{LoadableYamlNode, Yaml};
use std::collections::BTreeMap;
use std::sync::LazyLock;

/// A workflow whose name has one of these is not the everyday one.
const OTHER_PURPOSES: &[&str] = &[
    "release",
    "publish",
    "deploy",
    "bench",
    "fuzz",
    "docs",
    "nightly",
    "downstream",
    "e2e",
    "wheel",
];

pub(super) fn test_steps(project: &ProjectFolder<'_>) -> Vec<TestScript> {
    let (mut scripts, folder) = (Vec::new(), project.folder.child(".github").child("workflows"));
    for path in project.baseline.manifest().below(&folder) {
        if OTHER_PURPOSES.iter().all(|word| !path.name().contains(word)) {
            scripts.extend(steps_in(&path.to_string(), &project.baseline.text_or_empty(path)));
        }
    }
    scripts
}

fn steps_in(origin: &str, text: &str) -> Vec<TestScript> {
    static EXPRESSION: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$\{\{.*?\}\}").unwrap());
    let documents = Yaml::load_from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default();
    let Some(workflow) = documents.first() else { return Vec::new() };
    let jobs = workflow.as_mapping_get("jobs").and_then(Yaml::as_mapping).into_iter().flatten();
    let mut scripts = Vec::new();
    for (_, job) in jobs {
        let system = text_at(job, &["runs-on"]).unwrap_or_default();
        if system.starts_with("windows") || system.starts_with("macos") {
            continue;
        }
        for step in job.as_mapping_get("steps").and_then(Yaml::as_sequence).into_iter().flatten() {
            let Some(line) = text_at(step, &["run"]) else { continue };
            let default_folder = |part| text_at(part, &["defaults", "run", "working-directory"]);
            let folder = text_at(step, &["working-directory"])
                .or_else(|| default_folder(job))
                .or_else(|| default_folder(workflow));
            let line =
                format!("cd {}\n{line}", wording::shell_line([folder.unwrap_or(".".to_owned())]));
            scripts.push(TestScript {
                variables: [workflow, job, step].into_iter().flat_map(variables_of).collect(),
                is_from_ci: true,
                ..TestScript::new(origin, EXPRESSION.replace_all(&line, "$$UNKNOWN"))
            });
        }
    }
    scripts
}

fn text_at(node: &Yaml<'_>, keys: &[&str]) -> Option<String> {
    let value = keys.iter().try_fold(node, |node, key| node.as_mapping_get(key))?;
    let number = || value.as_integer().map(|number| number.to_string());
    value
        .as_str()
        .map(str::to_owned)
        .or_else(number)
        .or_else(|| value.as_bool().map(|it| it.to_string()))
}

fn variables_of(part: &Yaml<'_>) -> BTreeMap<String, String> {
    let entries = part.as_mapping_get("env").and_then(Yaml::as_mapping).into_iter().flatten();
    entries.filter_map(|(name, value)| Some((text_at(name, &[])?, text_at(value, &[])?))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_has_the_folder_and_the_variables_of_its_job() {
        let text = "env: {A: 1}\njobs:\n  test:\n    defaults: {run: {working-directory: api}}\n    env: {B: x}\n    steps:\n      \
                    - uses: actions/checkout@v4\n      - run: pytest ${{ matrix.options }}\n        env: {A: 2}\n";
        let [script] = &steps_in("ci.yml", text)[..] else { panic!("not one step") };
        assert_eq!(script.line, "cd api\npytest $UNKNOWN");
        assert_eq!(Vec::from_iter(script.variables.values()), ["2", "x"]);
    }
}
