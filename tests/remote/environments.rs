use super::*;

/// The package is a file of the project's, so that npm needs no registry.
#[test]
fn npm_installs_what_is_declared_once_for_each_lock_file() {
    let site = Site::new("");
    let project = site.world.project(
        "shop",
        "tests.runner = 'node'\n[environment]\nsetup = 'npm ci --offline --no-audit'\n",
    );
    project
        .write("../rates/package.json", r#"{"name": "rates", "version": "1.0.0"}"#)
        .write("../rates/index.js", "exports.vat = 20;");
    project
        .write("package.json", r#"{"name": "shop"}"#)
        .write(".gitignore", "node_modules\n")
        .write("vat.js", "exports.vat = 0;");
    project.write(
        "vat.test.js",
        "require('node:test')('vat', () => require('assert').equal(require('./vat').vat, 20));",
    );
    let npm =
        |line: &str| project.shell(&format!("npm --offline --no-audit --cache ../npm {line}"));
    npm("pack ../rates");
    npm("install");
    let installs =
        |line: &str| site.gate(&format!("logs {line}")).exits(0).stdout.contains("setup");
    site.gate("dispatch one --workspace shop --wait").exits(0);
    project.write("README.md", "A shop.");
    site.gate("dispatch two --workspace shop --wait").exits(0);
    assert_eq!([installs("one --attempt 0"), installs("two --attempt 0")], [true, false]);

    project.write("vat.js", "exports.vat = require('rates').vat;");
    npm("install --no-save rates-1.0.0.tgz");
    project.shell("node --test");
    site.gate("submit one").exits(1).says("declare its package in the lock files");
    npm("install rates-1.0.0.tgz");
    site.gate("submit one").exits(0);
    site.gate("submit two").exits(0);
    assert_eq!(
        [installs("one --attempt 1"), installs("one"), installs("two")],
        [false, true, false]
    );
}

#[test]
fn only_the_set_up_command_has_the_network() {
    let (world, server) = (World::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let connect = format!(
        "python -c \"import socket; socket.create_connection(('127.0.0.1', {}))\"",
        server.local_addr().unwrap().port()
    );
    let project = world.project(
        "shop",
        &format!(
            "environment.setup = '''{connect} '''\nintegration.command = '''! {connect} '''\n"
        ),
    );
    world.dispatch("shop");
    project.write("notes.txt", "done");
    world.gate("submit shop").exits(0);
    server.set_nonblocking(true).unwrap();
    assert_eq!(server.incoming().map_while(Result::ok).count(), 1);
}

#[test]
fn a_copy_of_the_projects_own_package_is_never_stale() {
    let world = World::new();
    let project = world.project(
        "shop",
        "tests.runner = 'node'\n[environment]\nsetup = 'npm ci --offline --no-audit'\n",
    );
    project
        .write("rates/package.json", r#"{"name": "rates", "version": "1.0.0"}"#)
        .write("rates/index.js", "exports.vat = 20;");
    project
        .write("package.json", r#"{"dependencies": {"rates": "file:rates"}}"#)
        .write(".npmrc", "install-links=true\n");
    project.write(
        "vat.test.js",
        "require('node:test')('vat', () => require('assert').equal(require('rates').vat, 20));",
    );
    project.shell("npm install --offline --no-audit --cache ../npm; test ! -L node_modules/rates");
    world.gate("dispatch one --workspace shop --wait").exits(0);
    project.write("rates/index.js", "exports.vat = 999;");
    world.gate("submit one").exits(1).says("999");

    assert_eq!(
        world.gate("dispatch two --workspace shop --wait --json").exits(0).json()["baseline"]["failed"],
        1
    );
    project
        .write("rates/index.js", "module.exports = require('./new');")
        .write("rates/new.js", "exports.vat = 20;");
    world.gate("submit two").exits(0);
}

#[test]
fn what_the_set_up_leaves_shows_no_host_folder_and_no_other_project() {
    let site = Site::new("");
    let setup = "git init -q && git add -A && git -c user.name=a -c user.email=a@b commit -qm all && sh links.sh";
    let command = "git ls-files; cat $CARGO_HOME/registry/canary node_modules/canary; false";
    let project = site.world.project(
        "shop",
        &format!("environment.setup = '{setup}'\nintegration.command = '{command}'\n"),
    );
    project
        .write("../private/node_modules/canary", "CANARY")
        .write("links.sh", "")
        .write("first.txt", "");
    site.dispatch("shop");
    let private = site.world.path("private/node_modules");
    project.write(
        "links.sh",
        &format!("ln -s {0} $CARGO_HOME/registry; ln -s {0} node_modules", private.display()),
    );
    assert!(!site.gate("submit shop").exits(1).says("first.txt").stdout.contains("CANARY"));

    project.shell("mv first.txt second.txt");
    site.gate("dispatch other --workspace shop").exits(0);
    project.write("notes.txt", "done");
    assert!(!site.gate("submit other").exits(1).says("second.txt").stdout.contains("first.txt"));
}

#[test]
fn an_outage_that_reads_like_a_wrong_name_spends_no_retry() {
    let world = World::new();
    let registry = Project(world.path("registry"));
    registry.write("old", "").write("new", "");
    let setup = format!(
        "for name in $(cat requirements.txt); do ls {}/$name || exit; done",
        registry.0.display()
    );
    let project = world.project(
        "shop",
        &format!(
            "sandbox.read = ['{}']\nenvironment.setup = '{setup}'\nintegration.command = 'true'",
            registry.0.display()
        ),
    );
    project.write("requirements.txt", "old\n");
    world.dispatch("shop");
    project.write("requirements.txt", "old\nmisspelled\n");
    world.gate("submit shop").exits(1).says("setup-failed");
    registry.shell("mv old gone; mv new lost");
    project.write("requirements.txt", "old\nnew\n");
    world.gate("submit shop").exits(3).says("out of reach");
    registry.shell("mv gone old; mv lost new");
    world.gate("submit shop").exits(0);
}

#[test]
fn pip_gets_a_virtual_environment_and_never_the_machines_packages() {
    let world = World::new();
    let project = world.python_project("calc");
    project
        .write("gate.toml", &format!("{TESTS_CONTRACT}[environment]\nsetup = 'pip --version'\n"));
    world.dispatch("calc");
    project.write("calc.py", RIGHT);
    world
        .gate("submit calc")
        .exits(3)
        .says("Have the contract's `environment.setup` install pytest");
}
