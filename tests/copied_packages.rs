//! A package of the project's own that a real installer has copied into `node_modules`.

use crate::support::World;

const TEST: &str = r#"
const assert = require('assert'), test = require('node:test');
test('vat', () => assert.equal(require('@shop/rates').vat, 20));
test('command', () => assert.equal(require('child_process').execSync('node_modules/.bin/rates'), '20\n'));
"#;

fn is_judged_by_its_sources(install: &str) {
    let world = World::new();
    let project = world.project("shop", "tests.runner = 'node'\nretries.L3 = 9\n");
    let install = || project.shell(&format!("rm -rf node_modules; HOME=$PWD/../installer {install}"));
    project
        .write("libs/vat_rates/package.json", r#"{"name": "@shop/rates", "version": "1.0.0", "bin": "cli.js"}"#)
        .write("libs/vat_rates/cli.js", "#!/usr/bin/env node\nconsole.log(String(require('.').vat));")
        .write("libs/vat_rates/index.js", "module.exports = require('./table');")
        .write("libs/vat_rates/table.js", "exports.vat = 20;")
        .write("package.json", r#"{"dependencies": {"@shop/rates": "file:libs/vat_rates"}}"#)
        .write(".gitignore", "node_modules\n")
        .write("vat.test.js", TEST);
    install();
    // An editor may save a new file, which parts it from pnpm's hard link.
    let replace = |file: &str, text: &str| {
        project.shell(&format!("rm -f {file}"));
        project.write(file, text);
    };
    world.gate("dispatch stale --workspace shop --wait").exits(0);
    replace("libs/vat_rates/table.js", "exports.vat = 999;");
    world.gate("submit stale").exits(1).says("999");
    project.shell("rm libs/vat_rates/table.js");
    world.gate("submit stale").exits(1).says("./table");

    project.write("libs/vat_rates/table.js", "exports.vat = 999;");
    assert_eq!(world.gate("dispatch mend --workspace shop --wait --json").exits(0).json()["baseline"]["failed"], 2);
    world.gate("dispatch reinstall --workspace shop --wait").exits(0);
    replace("node_modules/@shop/rates/table.js", "exports.vat = 20; // only here");
    project.write("NOTES.md", "Mended.");
    world.gate("submit mend").exits(1).says("999");
    project.write("node_modules/@shop/rates/table", "exports.vat = 20;");
    world.gate("submit mend").exits(1).says("package-edited").says("libs/vat_rates/");
    project.shell("rm node_modules/@shop/rates/table libs/vat_rates/table.js");

    replace("libs/vat_rates/index.js", "module.exports = require('./new/table');");
    replace("libs/vat_rates/cli.js", "#!/usr/bin/env node\nconsole.log(`${require('.').vat}`);");
    project.write("libs/vat_rates/new/table.js", "exports.vat = 20;");
    world.gate("submit mend").exits(0);
    install();
    world.gate("submit reinstall").exits(0);
}

#[test]
fn npm() {
    is_judged_by_its_sources("npm install --offline --no-audit --install-links");
}

#[test]
fn pnpm() {
    is_judged_by_its_sources("pnpm install --offline");
}

#[test]
fn yarn() {
    is_judged_by_its_sources("yarn install --offline");
}
