use super::layout::indented;
use console::style;
use gate_api::text::one_line;

/// One row of `gate doctor`.
pub fn diagnosis(name: &str, ok: bool, required: bool, detail: &str, fix: Option<&str>) -> String {
    let mark = match (ok, required) {
        (true, _) => style("✓").green(),
        (false, true) => style("✗").red(),
        (false, false) => style("-").yellow(),
    };
    format!(
        "{mark} {name:<8} {}\n{}",
        one_line(detail),
        indented(fix.unwrap_or_default(), &" ".repeat(11))
    )
}
