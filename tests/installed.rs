//! The release archive, away from the checkout.

mod environments;

use crate::support::*;
use std::path::Path;

#[test]
fn the_archive_has_both_programs_and_their_completions() {
    let world = World::without_runner();
    let programs = Path::new(GATE).parent().unwrap();
    let pack =
        format!("GZIP=-1 '{}/scripts/pack' '{}' .", repository().display(), programs.display());
    Project(world.path(""))
        .shell(&format!("{pack}; sha256sum -c *.sha256; mkdir local; tar -xzf *.tar.gz --strip-components 1 -C local"));

    let project = world.python_project("calc");
    let gate = |line: &str| run(world.command(world.path("local/bin/gate")).args(line.split(' ')));
    gate("dispatch calc --workspace calc").exits(0);
    project.write("calc.py", RIGHT);
    gate("submit calc").exits(0);
    let runner =
        std::fs::read_link(format!("/proc/{}/exe", world.read("home/runner.pid").trim())).unwrap();
    assert_eq!(runner, world.path("local/bin/gate-runner"));

    for (program, start, completed) in
        [("gate", "ho", "hook\n"), ("gate-runner", "--on-e", "--on-escalate\n")]
    {
        let script = format!(
            "source local/share/bash-completion/completions/{program}; COMP_WORDS=({program} {start}) COMP_CWORD=1
             $(complete -p {program} | sed 's/.*-F \\([^ ]*\\).*/\\1/') {program} {start} {program}; echo ${{COMPREPLY[@]}}"
        );
        assert_eq!(run(world.command("bash").args(["-c", &script])).exits(0).stdout, completed);
        assert!(
            world
                .read(&format!("local/share/zsh/site-functions/_{program}"))
                .starts_with("#compdef")
        );
        assert!(
            world
                .read(&format!("local/share/fish/vendor_completions.d/{program}.fish"))
                .contains("complete -c")
        );
    }
}
