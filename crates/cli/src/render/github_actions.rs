//! GitHub Actions reads commands out of all that a step prints.

pub fn is_github_actions() -> bool {
    std::env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true")
}

/// Keeps output from being taken for a command, which starts a line with `::` or has `##[` anywhere.
pub fn defuse(text: &str, is_json: bool) -> String {
    if is_json {
        return text.replace("##[", "#\\u0023[");
    }
    let lines = text.split_inclusive('\n');
    let defused = lines.map(|line| {
        if line.trim_start().starts_with("::") {
            line.replacen("::", ": :", 1)
        } else {
            line.to_owned()
        }
    });
    defused.collect::<String>().replace("##[", "## [")
}
