use super::*;

/// The package is a file of the project's, so that npm needs no registry.
#[test]
fn npm_installs_what_is_declared_once_for_each_lock_file() {
    let site = Site::new("");
    let project =
        site.world.project("shop", "tests.runner = 'node'\n[environment]\nsetup = 'npm ci --offline --no-audit'\n");
    project
        .write("../rates/package.json", r#"{"name": "rates", "version": "1.0.0"}"#)
        .write("../rates/index.js", "exports.vat = 20;");
    project
        .write("package.json", r#"{"name": "shop"}"#)
        .write(".gitignore", "node_modules\n")
        .write("vat.js", "exports.vat = 0;");
    project
        .write("vat.test.js", "require('node:test')('vat', () => require('assert').equal(require('./vat').vat, 20));");
    let npm = |line: &str| project.shell(&format!("npm --offline --no-audit --cache ../npm {line}"));
    npm("pack ../rates");
    npm("install");
    let installs = |line: &str| site.gate(&format!("logs {line}")).exits(0).stdout.contains("setup");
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
    assert_eq!([installs("one --attempt 1"), installs("one"), installs("two")], [false, true, false]);
}

#[test]
fn only_the_set_up_command_has_the_network() {
    let (world, server) = (World::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let connect = format!(
        "python -c \"import socket; socket.create_connection(('127.0.0.1', {}))\"",
        server.local_addr().unwrap().port()
    );
    let project = world
        .project("shop", &format!("environment.setup = '''{connect} '''\nintegration.command = '''! {connect} '''\n"));
    world.dispatch("shop");
    project.write("notes.txt", "done");
    world.gate("submit shop").exits(0);
    server.set_nonblocking(true).unwrap();
    assert_eq!(server.incoming().map_while(Result::ok).count(), 1);
}
