use gate_api::text::plain;

pub fn indented(text: &str, margin: &str) -> String {
    plain(text.trim_end())
        .lines()
        .map(|line| format!("{}\n", format!("{margin}{line}").trim_end()))
        .collect()
}
