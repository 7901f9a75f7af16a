//! The variables that a file reads, in the ways that most languages and the shell have for that.

use gate_ecosystem::identifiers;
use gate_snapshot::RelPath;
use regex::Regex;
use std::sync::LazyLock;

/// As in `environ["A"]`, `getenv("A")`, `env::var("A")`, `process.env.A`, `ENV.fetch("A")` and `"A" in os.environ`.
static READ: LazyLock<Regex> = LazyLock::new(|| {
    let by_call = r#"(?i:env(?:iron)?(?:\.\w+|::var\w*|!)?)\s*[(\[]\s*['"]([A-Z]\w+)"#;
    Regex::new(&format!(
        r#"{by_call}|\benv\??\.([A-Z]\w+)|['"]([A-Z]\w+)['"] (?:not )?in [\w.]*env|\{{([\w\s,]+)\}} = process\.env"#
    ))
    .unwrap()
});
static READ_BY_SHELL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$\{?([A-Z]\w+)").unwrap());

pub(super) fn read_in(path: &RelPath, text: &str) -> Vec<String> {
    let shape = if matches!(path.extension(), "sh" | "bats") { &READ_BY_SHELL } else { &READ };
    let groups =
        shape.captures_iter(text).filter_map(|found| found.iter().skip(1).flatten().next());
    groups.flat_map(|names| identifiers(names.as_str())).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_are_found_in_each_language() {
        let text = r#"os.environ["A_1"] os.environ.get('A_2') os.getenv("A_3") "A_4" not in os.environ process.env.A_5
            const { A_6, A_7 } = process.env; std::env::var("A_8") os.LookupEnv("A_9") print("B_1")"#;
        let expected: Vec<String> = (1..=9).map(|number| format!("A_{number}")).collect();
        assert_eq!(read_in(&RelPath::new("a.py").unwrap(), text), expected);
    }
}
