//! Reads the files that configure pytest and tox.

use configparser::ini::{Ini, IniDefault};
use gate_ecosystem::text_of;
use gate_snapshot::Tree;
use serde_json::Value;

const INI_FILES: &[&str] = &["pytest.ini", ".pytest.ini", "setup.cfg", "tox.ini"];
/// Each file, with the table in it that has pytest's settings.
const TOML_TABLES: &[(&str, &str)] = &[
    ("pytest.toml", "/pytest"),
    (".pytest.toml", "/pytest"),
    ("pyproject.toml", "/tool/pytest"),
    ("pyproject.toml", "/tool/pytest/ini_options"),
];

/// In Python's dialect. A text that can't be read has no settings.
pub(in crate::python) fn read_ini(text: &str) -> Ini {
    let mut dialect = IniDefault::default();
    dialect.case_sensitive = true;
    dialect.multiline = true;
    dialect.enable_inline_comments = false;
    // The crate would take a value's line such as `  [ -f x ]` for a section's header.
    let is_misread = |line: &str| !line.starts_with('[') && line.trim_start().starts_with('[');
    let lines = text.trim_start_matches('\u{feff}').lines().filter(|line| !is_misread(line));
    let mut ini = Ini::new_from_defaults(dialect);
    let _ = ini.read(lines.collect::<Vec<_>>().join("\n"));
    ini
}

/// The patterns of `python_files`, from every file that may set it.
pub(super) fn python_files(tree: &dyn Tree) -> Vec<String> {
    let mut patterns = Vec::new();
    for path in tree.manifest().paths() {
        let name = path.name();
        if INI_FILES.contains(&&*name) {
            patterns.extend(python_files_in_ini(&text_of(tree, path)));
        }
        for (_, table) in TOML_TABLES.iter().filter(|(file, _)| *file == name) {
            patterns.extend(python_files_in_toml(&text_of(tree, path), table));
        }
    }
    patterns
}

fn python_files_in_ini(text: &str) -> Vec<String> {
    let ini = read_ini(text);
    let values = ini.get_map_ref().values().filter_map(|section| section.get("python_files"));
    values.flatten().flat_map(|value| patterns_in(value)).collect()
}

fn python_files_in_toml(text: &str, table: &str) -> Vec<String> {
    if !text.contains("python_files") {
        return Vec::new();
    }
    let document: Value = toml::from_str(text).unwrap_or_default();
    match document.pointer(&format!("{table}/python_files")) {
        Some(Value::String(value)) => patterns_in(value),
        Some(Value::Array(values)) => {
            values.iter().filter_map(Value::as_str).flat_map(patterns_in).collect()
        }
        _ => Vec::new(),
    }
}

fn patterns_in(value: &str) -> Vec<String> {
    let words = value.split(|c: char| c.is_whitespace() || "[],\"'".contains(c));
    words.filter(|word| word.ends_with(".py")).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn python_files_are_read_past_comments_and_after_a_colon() {
        let text = "[tool:pytest]\npython_files: a_*.py\n# b=old_*.py\n  c_*.py\nother = d.py\n";
        assert_eq!(python_files_in_ini(text), ["a_*.py", "c_*.py"]);
    }

    #[test]
    fn python_files_are_read_in_any_layout_of_toml() {
        let text =
            "[tool.pytest]\n  ini_options.python_files = [\n'a_*.py', # b=old_*.py\n'c_*.py']\n";
        assert_eq!(python_files_in_toml(text, "/tool/pytest/ini_options"), ["a_*.py", "c_*.py"]);
    }
}
