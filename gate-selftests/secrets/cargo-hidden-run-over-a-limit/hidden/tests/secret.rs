#[test]
fn needs() {
    std::process::Command::new("sh").args(["-c", "yes HIDDEN-TEXT >&2"]).status().unwrap();
}
