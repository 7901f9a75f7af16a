//! Services, where it takes more than one verdict to see how they behave. The self-tests have the rest.

use crate::support::*;
use std::fs;
use std::net::TcpListener;

const REDIS: &str = "services.cache.preset = 'redis'\nintegration.command = 'redis-cli ping'\n";

#[test]
fn two_runs_at_once_meet_neither_each_other_nor_a_server_of_the_host() {
    let world = World::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let (port, signals) = (listener.local_addr().unwrap().port(), world.path("signals"));
    fs::create_dir(&signals).unwrap();
    let shown = signals.display();
    // Each run has written to its database before either reads.
    let test = format!(
        r#"import os, subprocess


def query(text):
    return subprocess.check_output(["psql", "-h", "localhost", "-p", "{port}", "-Atc", text], text=True)


def test_alone():
    query(f"insert into runs values ('{{os.getcwd()}}')")
    if os.path.exists("work"):
        subprocess.run(["/bin/sh", "-c", "until [ -e {shown}/go ]; do sleep 0.05; done"])
    assert query("select * from runs") == os.getcwd() + "\n"
"#
    );
    let contract = format!(
        "sandbox.read = ['{shown}']\nservices.db = {{ preset = 'postgres', port = {port} }}\n{TESTS_CONTRACT}\
         services = ['db']\nbefore = 'psql -c \"create table runs (name text)\"'\n"
    );
    for name in ["first", "second"] {
        let project = world.project(name, &contract);
        project.write("tests/test_alone.py", &test);
        world.dispatch(name);
        project.write("work", "");
        world.gate(&format!("submit {name} --no-wait")).exits(0);
    }
    eventually("both runs have written", || {
        let processes = world.sandboxed_processes();
        let has_ended = ["first", "second"].iter().any(|name| world.state(name) == "rejected");
        has_ended || processes.iter().filter(|it| it.starts_with("/bin/sh\0-c\0until")).count() >= 2
    });
    fs::write(signals.join("go"), "").unwrap();
    for name in ["first", "second"] {
        eventually("the run ends", || ["verified", "rejected"].contains(&&*world.state(name)));
        assert_eq!(world.state(name), "verified", "{}", world.gate(&format!("logs {name}")).stdout);
    }
    assert!(listener.accept().is_err());
    world.assert_nothing_is_left();
}

#[test]
fn a_server_that_is_not_installed_is_an_error_that_says_what_to_install() {
    let world = World::without_runner();
    let project = world.project("project", REDIS);
    project.commit().shell("mkdir ../bin; ln -s $(command -v git) $(command -v bwrap) ../bin");
    let gate = |word| {
        run(world.command(GATE).arg(word).current_dir(&project.0).env("PATH", world.path("bin")))
    };
    gate("check").exits(3).says("tool-missing").says("apt-get install redis-server");
    gate("doctor").exits(3).says("apt-get install redis-server");
}

#[test]
fn a_preset_is_never_started_on_the_hosts_network() {
    let world = World::without_runner();
    let project = world.project("project", &REDIS.replace("redis-cli ping", "true"));
    project.commit();
    world.gate("check --workspace project --isolation process").exits(3).says("private network");
}

#[test]
fn a_mistake_in_a_service_is_named() {
    let postgres = "services.db.preset = 'postgres'\n";
    for (text, message) in [
        ("sandbox.network = true", "can't go with `sandbox.network`"),
        ("services.db.command = 'a'", "`command` can't go with `preset`"),
        ("services.db.port = 80", "1024 or more"),
        ("services.db.port = 70000", "from 1024 to 65535"),
        ("services.db.user = 'a\"b'", "a user can't have this name"),
        ("services.other = { preset = 'redis', database = 'a' }", "only for the preset"),
        ("services.other.ready = '/'", "needs a `command` or a `preset`"),
        ("services.1st.preset = 'redis'", "can't be called `1st`"),
        ("integration = { command = 'a', services.db.command = 'a' }", "would both use PORT_DB"),
        (
            "services.db.port = 2000\nservices.api = { command = 'a', port = 2000 }\nintegration.command = 'a'",
            "both have the port",
        ),
        ("tests.env.A = '${DB_UR}'", "Its services give DB_URL, PORT_DB"),
    ] {
        let contract = format!("{postgres}{text}\ntests.services = ['db']");
        let error = gate_languages::all().parse_contract("gate.toml", &contract).unwrap_err();
        assert!(error.to_string().contains(message), "{error}");
    }
}
