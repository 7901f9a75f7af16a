//! What a client sends to another machine beside its files, and to whom it sends the admin token.

use super::*;
use std::io::Read;

pub(super) const KEY: &str = "made-up-passed-4f9a1c";

/// Dispatches and submits a task whose command needs SHOP_KEY, and prints it.
pub(super) fn assert_a_variable_arrives_and_is_masked(site: &Site) {
    let command =
        format!("echo key $SHOP_KEY; test ${{#SHOP_KEY}} = {} -a -z \"$OTHER_KEY\"", KEY.len());
    let project = site.world.project(
        "task",
        &format!("sandbox.pass_env = ['SHOP_KEY']\nintegration.command = '{command}'"),
    );
    let mut dispatch = site.command(GATE);
    dispatch
        .args(["dispatch", "task", "--workspace", "task"])
        .env("SHOP_KEY", KEY)
        .env("OTHER_KEY", "made-up-unnamed");
    run(&mut dispatch).exits(0);
    project.write("change", "");
    site.gate("submit task").exits(0);
    site.gate("logs task").exits(0).says("key ***");
    run(site.world.command("grep").args(["-rq", "made-up-unnamed", "."])).exits(1);
    run(site.world.command("grep").args(["-rq", "OTHER_KEY", "home/store"])).exits(0);
}

#[test]
fn only_a_named_variable_travels() {
    assert_a_variable_arrives_and_is_masked(&Site::new(""));
}

#[test]
fn the_client_finds_hidden_tests_in_its_history() {
    let site = Site::new("");
    let project = site.world.python_project("calc");
    project.write("gate.toml", &format!("{TESTS_CONTRACT}hidden = '../hidden'\n"));
    project.write("tests/test_more.py", "def test_more():\n    assert 1 + 1 == 2\n").commit();
    project.shell("mkdir -p ../hidden/tests; mv tests/test_more.py ../hidden/tests");
    site.gate("dispatch calc --workspace calc").exits(0).says("hidden-tests-readable");
    assert_eq!(
        site.gate("status calc --json").json()["warnings"][0]["code"],
        "hidden-tests-readable"
    );
}

#[test]
fn without_a_token_only_the_folders_own_daemon_is_called() {
    let (site, other) = (Site::new(""), World::new());
    let list = |address: &str| run(site.world.command(GATE).arg("list").env("GATE_ADDR", address));
    std::os::unix::fs::symlink("home", site.world.path("link")).unwrap();
    list(&site.world.address()).exits(0);
    list(&site.world.address().replace("/home/gate.sock", "/link/gate.sock")).exits(0);
    list(&format!("http://localhost:{}", site.port)).exits(0);
    list(&other.address()).exits(2).says("Set GATE_TOKEN");

    let stranger = TcpListener::bind("127.0.0.1:0").unwrap();
    list(&format!("http://{}", stranger.local_addr().unwrap())).exits(2).says("Set GATE_TOKEN");
    let mut heard = Vec::new();
    stranger.accept().unwrap().0.read_to_end(&mut heard).unwrap();
    assert!(
        heard.len() < site.world.admin_token().len() + 30,
        "more than HTTP/2's greeting: {heard:?}"
    );
}

#[test]
fn a_baseline_with_changed_lfs_content_is_uploaded_and_attested() {
    let site = Site::new("");
    let project = site.world.project("data", NOTES_CONTRACT);
    project.shell(
        "git init -q; id=$(echo old | sha256sum | cut -c-64)
         folder=.git/lfs/objects/$(echo $id | cut -c1-2)/$(echo $id | cut -c3-4); mkdir -p $folder; echo old > $folder/$id
         printf 'version https://git-lfs.github.com/spec/v1\\noid sha256:%s\\nsize 4\\n' $id > notes.txt",
    );
    project.commit().write("notes.txt", "new\n");
    site.gate("dispatch data --workspace data --base HEAD").exits(0);
    site.gate("submit data").exits(0);
    site.gate("diff data").exits(0).says("-old");
    project.write("../attestation.json", &site.gate("attest get data").exits(0).stdout);
    project.write("../gate.pub", &site.gate("attest key").exits(0).stdout);
    let verify = "attest verify attestation.json --key gate.pub --workspace data --base HEAD";
    site.gate(verify).exits(0);
    project.shell("rm -r .git/lfs");
    site.gate(verify).exits(3).says("git lfs fetch");
}
