//! The test commands in tox's settings, and among the tasks of `pyproject.toml`.

use crate::python::pytest::read_ini;
use gate_ecosystem::{ProjectFolder, TestScript};
use regex::Regex;
use std::collections::BTreeMap;
use std::sync::LazyLock;
use toml::Value;

/// Where each task runner has its tasks, and how one is called.
const TASK_TABLES: &[(&str, &str)] =
    &[("tool.poe.tasks", "poe"), ("tool.pdm.scripts", "pdm run"), ("tool.taskipy.tasks", "task")];

pub(super) fn find(project: &ProjectFolder<'_>) -> Vec<TestScript> {
    let manifest = Value::Table(project.text("pyproject.toml").parse().unwrap_or_default());
    let mut scripts = Vec::new();
    for (table, runner) in TASK_TABLES {
        if let Some(task) = at(&manifest, table).and_then(|tasks| tasks.get("test")) {
            let variables = variables_in(task.get("env"));
            scripts.push(TestScript { variables, ..TestScript::called(format!("{runner} test")) });
        }
    }
    scripts.extend(of_hatch(&manifest));
    let own_file = Value::Table(project.text("tox.toml").parse().unwrap_or_default());
    for (origin, settings) in
        [("tox.toml", Some(&own_file)), ("pyproject.toml", at(&manifest, "tool.tox"))]
    {
        scripts.extend(settings.and_then(|settings| of_tox_in_toml(origin, settings)));
    }
    let in_manifest =
        at(&manifest, "tool.tox.legacy_tox_ini").and_then(Value::as_str).unwrap_or_default();
    for (origin, text) in [
        ("tox.ini", &*project.text("tox.ini")),
        ("setup.cfg", &*project.text("setup.cfg")),
        ("pyproject.toml", in_manifest),
    ] {
        scripts.extend(of_tox_in_ini(origin, text));
    }
    scripts
}

fn at<'a>(document: &'a Value, keys: &str) -> Option<&'a Value> {
    keys.split('.').try_fold(document, |value, key| value.get(key))
}

fn variables_in(table: Option<&Value>) -> BTreeMap<String, String> {
    let entries = table.and_then(Value::as_table).into_iter().flatten();
    entries.filter_map(|(name, value)| Some((name.clone(), spelled_out(value.as_str()?)))).collect()
}

fn of_hatch(manifest: &Value) -> Option<TestScript> {
    let environments = at(manifest, "tool.hatch.envs")?;
    ["default", "test", "tests", "hatch-test"].into_iter().find_map(|name| {
        let environment = environments.get(name)?;
        let scripts = environment.get("scripts")?;
        let script =
            scripts.get("test").or_else(|| scripts.get("run").filter(|_| name != "default"))?;
        let lines = script.as_array().map_or(std::slice::from_ref(script), Vec::as_slice);
        let lines: Vec<String> = lines.iter().filter_map(Value::as_str).map(spelled_out).collect();
        let variables = variables_in(environment.get("env-vars"));
        Some(TestScript { variables, ..TestScript::new("Hatch's settings", lines.join("\n")) })
    })
}

fn of_tox_in_toml(origin: &str, settings: &Value) -> Option<TestScript> {
    let base = settings.get("env_run_base")?;
    let mut lines = Vec::new();
    for command in base.get("commands")?.as_array()? {
        let mut words = Vec::new();
        for word in command.as_array()? {
            let defaults = word.get("default").and_then(Value::as_array);
            let texts = defaults.map_or(std::slice::from_ref(word), Vec::as_slice);
            words.extend(texts.iter().filter_map(Value::as_str).map(spelled_out));
        }
        words.retain(|word| !word.is_empty());
        lines.push(gate_verdict::wording::shell_line(words));
    }
    let variables = variables_in(base.get("set_env"));
    Some(TestScript {
        variables,
        ..TestScript::new(format!("tox's settings in {origin}"), lines.join("\n"))
    })
}

fn of_tox_in_ini(origin: &str, text: &str) -> Option<TestScript> {
    let ini = read_ini(text);
    let setting = |names: &[&str]| names.iter().find_map(|name| ini.get("testenv", name));
    let commands = setting(&["commands"])?.replace("\\\n", " ");
    let mut lines: Vec<String> = unconditional(&commands).map(spelled_out).collect();
    if let Some(folder) = setting(&["changedir", "change_dir"]).filter(|it| !it.contains("tmp")) {
        lines.insert(0, format!("cd {}", spelled_out(&folder)));
    }
    let assignments = setting(&["setenv", "set_env"]).unwrap_or_default();
    let pairs = unconditional(&assignments).filter_map(|line| line.split_once('='));
    let variables =
        pairs.map(|(name, value)| (name.trim().to_owned(), spelled_out(value.trim()))).collect();
    Some(TestScript { variables, ..TestScript::new(origin, lines.join("\n")) })
}

/// The lines that hold for a plain environment. `py38: x` holds for one, and `!cov: x` for all the others.
fn unconditional(lines: &str) -> impl Iterator<Item = &str> {
    static CONDITION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^([\w!,.{}-]+):\s+").unwrap());
    lines.trim().lines().map(str::trim).filter_map(|line| match CONDITION.captures(line) {
        Some(found) => found[1].starts_with('!').then(|| &line[found[0].len()..]),
        None => Some(line.trim_start_matches("- ")),
    })
}

/// With tox's and Hatch's substitutions made. One that has no known value becomes a shell variable, which is left out.
fn spelled_out(text: &str) -> String {
    static SUBSTITUTION: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{([^{}]*)\}").unwrap());
    let value = |found: &regex::Captures<'_>| match found[1].splitn(3, ':').collect::<Vec<_>>()[..]
    {
        ["toxinidir" | "tox_root" | "root"] => ".".to_owned(),
        ["envpython" | "env_python"] => "python".to_owned(),
        ["envbindir" | "env_bin_dir"] => "bin".to_owned(),
        ["/"] => "/".to_owned(),
        ["posargs" | "args", ref default @ ..] | ["env", _, ref default @ ..]
            if !default.is_empty() =>
        {
            default.join(":")
        }
        ["posargs" | "args"] => String::new(),
        _ => "$UNKNOWN".to_owned(),
    };
    let mut text = text.replace("[]", "");
    while let std::borrow::Cow::Owned(replaced) = SUBSTITUTION.replace_all(&text, value) {
        text = replaced;
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn toxs_commands_are_spelled_out_for_a_plain_environment() {
        let text = "[testenv]\nsetenv =\n  MODE = {env:MODE:fast}\n  cov: COVER = 1\ncommands =\n  lint: flake8\n  \
                    !cov: {envpython} -m pytest --basetemp={envtmpdir} \\\n    {posargs:{toxinidir}/tests}\n";
        let script = of_tox_in_ini("tox.ini", text).unwrap();
        assert_eq!(script.line, "python -m pytest --basetemp=$UNKNOWN  ./tests");
        assert_eq!(Vec::from_iter(script.variables), [("MODE".to_owned(), "fast".to_owned())]);
    }
}
