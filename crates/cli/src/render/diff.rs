use console::style;
use gate_api::text::{one_line, plain};
use gate_api::v1::FileDiff;

pub fn diff(files: &[FileDiff]) -> String {
    if files.is_empty() {
        "No file differs from the baseline.\n".to_owned()
    } else {
        files.iter().map(file).collect()
    }
}

fn file(file: &FileDiff) -> String {
    let side = |prefix: &str, absent_when: &str| {
        if file.change == absent_when {
            "/dev/null".to_owned()
        } else {
            format!("{prefix}/{}", one_line(&file.path))
        }
    };
    let remark = if file.remark.is_empty() {
        String::new()
    } else {
        format!(", {}", one_line(&file.remark))
    };
    let mut text =
        format!("{}\n", style(format!("{}: {}{remark}", file.change, one_line(&file.path))).bold());
    if !file.patch.is_empty() {
        text += &format!(
            "{}\n",
            style(format!("--- {}\n+++ {}", side("a", "added"), side("b", "deleted"))).dim()
        );
    }
    text.extend(file.patch.lines().map(|line| {
        let shown = style(plain(line));
        let shown = match line.as_bytes().first() {
            Some(b'+') => shown.green(),
            Some(b'-') => shown.red(),
            Some(b'@') => shown.cyan(),
            _ => shown,
        };
        format!("{shown}\n")
    }));
    text
}
