//! What tests expect of a user's machine, and find in the sandbox too.

use crate::support::*;

const LOOKS_AROUND: &str = r#"import getpass, os, pwd, socket, subprocess, tempfile


def shell(line):
    return subprocess.check_output(line, shell=True, text=True).strip()


assert os.environ["USER"] == os.environ["LOGNAME"] == getpass.getuser() == pwd.getpwuid(os.getuid()).pw_name
assert shell("git describe --tags") == "v1"
assert shell("cd $(mktemp -d); git init -q; git commit -qm a --allow-empty; git branch --show-current") == "trunk"
assert "made-up" not in shell("git config --global user.name other; git config --list")
assert shell("cat ~/.cache/ms-playwright/browser; cat ~/.cache/token || true") == "browser"
socket.socket(socket.AF_UNIX).bind(tempfile.gettempdir() + "/" + "a" * 85)
shell("echo held >> ~/.gradle/caches/modules-2/lock")
for host in ["127.0.0.1", "::1"]:
    family, _, _, _, address = socket.getaddrinfo(host, 0, flags=socket.AI_ADDRCONFIG)[0]
    with socket.create_server(address, family=family) as server:
        socket.create_connection(server.getsockname()[:2]).close()
"#;

#[test]
fn a_command_has_an_account_git_the_loopback_and_the_browsers() {
    let world = World::without_runner();
    Project(world.path("user"))
        .write(".gitconfig", "[init]\ndefaultBranch = trunk\n[http]\nextraHeader = made-up\n")
        .write(".cache/ms-playwright/browser", "browser")
        .write(".gradle/caches/modules-2/lock", "")
        .write(".cache/token", "made-up");
    // Under process isolation there are no overlays, and the addresses are the host's, which may have no IPv6.
    let (everywhere, _) = LOOKS_AROUND.split_once("shell(\"echo held").unwrap();
    for (isolation, script) in [("namespace", LOOKS_AROUND), ("process", everywhere)] {
        let repository = Project(world.path(isolation));
        repository.write("part/gate.toml", "integration.command = 'python3 look.py'");
        repository.write("part/look.py", script).commit().shell("git tag v1");
        let mut gate = world.command(GATE);
        gate.args(["check", "--isolation", isolation]).current_dir(repository.0.join("part"));
        run(gate.env("HOME", world.path("user"))).exits(0);
    }
    assert_eq!(world.read("user/.gradle/caches/modules-2/lock"), "");
}

#[test]
fn an_interpreter_is_reached_through_a_link_that_is_not_on_the_path() {
    let world = World::without_runner();
    let project =
        world.project("project", "integration.command = '.venv/bin/python -c \"import json\"'");
    project.write(".gitignore", ".venv").commit().shell(
        "python3 -m venv --without-pip .venv; mkdir ../links; ln -s $(realpath .venv/bin/python) ../links/python
         ln -sf $(realpath ../links)/python .venv/bin/python",
    );
    world.gate("check --workspace project").exits(0);
}

#[test]
fn a_component_that_rustup_lacks_does_not_stop_cargo() {
    let world = World::without_runner();
    let project = world.project("project", "integration.command = 'cargo --version'");
    project.write("rust-toolchain.toml", "[toolchain]\ncomponents = ['rustc-dev']\n").commit();
    let mut gate = world.command(GATE);
    run(gate.arg("check").current_dir(&project.0).env_remove("RUSTUP_TOOLCHAIN")).exits(0);
}

#[test]
fn the_oldest_bubblewrap_of_the_distribution_has_overlays() {
    let old = repository().join(".tools/old-bubblewrap/usr/bin");
    assert!(old.join("bwrap").exists(), "scripts/test installs the tools");
    let world = World::without_runner();
    // With copies, packages are read-only.
    let contract = "integration.command = 'touch node_modules/new && test -e node_modules/a/a.js'";
    let project = world.project("project", contract);
    project.write("package.json", "{}").write(".gitignore", "node_modules");
    project.write("node_modules/a/a.js", "").commit();
    let path = format!("{}:{}", old.display(), tool_path());
    let gate = |word| run(world.command(GATE).arg(word).current_dir(&project.0).env("PATH", &path));
    gate("doctor").says("with overlays");
    gate("check").exits(0);
    assert!(!project.0.join("node_modules/new").exists());
}
