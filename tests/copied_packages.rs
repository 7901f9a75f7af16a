//! A package of the project's own that a real installer has copied into `node_modules`.

use crate::support::{Project, World};

const NPM: &str = "npm install --offline --no-audit --install-links";
const PNPM: &str = "pnpm install --offline";
const PNPM_HOISTED: &str = "pnpm install --offline --node-linker=hoisted";
const YARN: &str = "yarn install --offline";
const INSTALLERS: [&str; 4] = [NPM, PNPM, PNPM_HOISTED, YARN];
const CONTRACT: &str = "tests.runner = 'node'\nretries.L3 = 9\n";
const VAT_TEST: &str =
    "require('node:test')('vat', () => require('assert').equal(require('@shop/rates').vat, 20));";

fn shop(world: &World, fields: &str) -> Project {
    let project = world.project("shop", CONTRACT);
    project
        .write(
            "libs/rates/package.json",
            &format!(r#"{{"name": "@shop/rates", "version": "1.0.0", {fields}}}"#),
        )
        .write("libs/rates/index.js", "module.exports = require('./table');")
        .write("libs/rates/table.js", "exports.vat = 20;")
        .write("package.json", r#"{"dependencies": {"@shop/rates": "file:libs/rates"}}"#)
        .write(".gitignore", "node_modules\ndist\n")
        .write("vat.test.js", VAT_TEST);
    project
}

fn install(project: &Project, installer: &str) {
    println!("{installer}");
    project.shell(&format!(
        "export HOME=$PWD/../installer; [ -d example ] && cd example; rm -rf node_modules; {installer}"
    ));
}

/// As a new file, which parts it from pnpm's hard link.
fn replace(project: &Project, file: &str, text: &str) {
    project.shell(&format!("rm -f {file}"));
    project.write(file, text);
}

#[test]
fn the_sources_are_judged_whatever_the_copy_holds() {
    for installer in INSTALLERS {
        let world = World::new();
        let project = shop(&world, r#""bin": "cli.js""#);
        project.write("libs/rates/cli.js", "#!/usr/bin/env node\nrequire('.');").write(
            "command.test.js",
            "require('node:test')('command', () => { require('child_process').execSync('node_modules/.bin/rates'); });",
        );
        install(&project, installer);
        world.gate("dispatch stale --workspace shop --wait").exits(0);
        replace(&project, "libs/rates/table.js", "exports.vat = 999;");
        world.gate("submit stale").exits(1).says("999");
        project.shell("rm libs/rates/table.js");
        world.gate("submit stale").exits(1).says("./table").says("Reinstall to see the same");

        project.write("libs/rates/table.js", "exports.vat = 999;");
        assert_eq!(
            world.gate("dispatch mend --workspace shop --wait --json").exits(0).json()["baseline"]
                ["failed"],
            1
        );
        world.gate("dispatch reinstall --workspace shop --wait").exits(0);
        replace(&project, "node_modules/@shop/rates/table.js", "exports.vat = 20; // only here");
        project
            .write("node_modules/@shop/rates/table", "exports.vat = 20;")
            .write("NOTES.md", "Mended.");
        world.gate("submit mend").exits(1).says("999");

        project.shell("rm libs/rates/table.js");
        replace(&project, "libs/rates/index.js", "module.exports = require('./new/table');");
        replace(&project, "libs/rates/cli.js", "#!/usr/bin/env node\nrequire('./index');");
        project.write("libs/rates/new/table.js", "exports.vat = 20;");
        world.gate("submit mend").exits(0);
        install(&project, installer);
        world.gate("submit reinstall").exits(0);
    }
}

#[test]
fn a_copy_from_before_the_baseline_gains_and_loses_files() {
    let world = World::new();
    let project = shop(&world, r#""private": true"#);
    install(&project, NPM);
    project.shell("cd libs/rates; mv table.js moved.js; sed -i s/table/moved/ index.js");
    assert_eq!(
        world.gate("dispatch one --workspace shop --wait --json").exits(0).json()["baseline"]["failed"],
        0
    );
    project.write("libs/rates/index.js", "module.exports = require('./table');");
    world.gate("submit one").exits(3).says("libs/rates/table.js, which is neither");
}

#[test]
fn no_file_that_is_planted_in_a_copy_is_seen() {
    for planted in [".git/vat.json", "vat.node"] {
        let world = World::new();
        let project = shop(&world, r#""private": true"#);
        install(&project, NPM);
        world.gate("dispatch one --workspace shop --wait").exits(0);
        let table =
            format!("exports.vat = Number(require('fs').readFileSync(__dirname + '/{planted}'));");
        project
            .write("libs/rates/table.js", &table)
            .write(&format!("node_modules/@shop/rates/{planted}"), "20");
        let verdict = world.gate("submit one --json").json();
        assert!(
            verdict["gate_status"] != "passed"
                && verdict["evidence"].to_string().contains("ENOENT"),
            "{verdict:#}"
        );
    }
}

#[test]
fn only_what_the_package_ships_is_shown() {
    let world = World::new();
    let project = shop(&world, r#""files": ["./index.js", "table.js"]"#);
    install(&project, NPM);
    world.gate("dispatch one --workspace shop --wait").exits(0);
    project.write("libs/rates/lib/deep/vat.js", "exports.vat = 20;");
    project.write("libs/rates/table.js", "module.exports = require('./lib/deep/vat');");
    world.gate("submit one").exits(1).says("./lib/deep/vat").says("libs/rates/package.json ships");
    project.shell(r#"sed -i 's|"table.js"|"lib/*"|' libs/rates/package.json"#);
    world.gate("submit one").exits(1).says("Cannot find module './table'");
    project.shell(r#"sed -i 's|"lib/\*"|&, "*.js"|' libs/rates/package.json"#);
    world.gate("submit one").exits(0);
}

#[test]
fn build_output_comes_from_prepare() {
    const BUILD: &str = "cd libs/rates && mkdir -p dist && cp table.js dist/index.js";
    for installer in [NPM, PNPM, YARN] {
        let world = World::new();
        let project = shop(&world, r#""main": "dist/index.js", "files": ["dist"]"#);
        // Node would fall back on it.
        project.shell("rm libs/rates/index.js");
        project.shell(BUILD);
        install(&project, installer);
        world.gate("dispatch unbuilt --workspace shop --wait").exits(0);
        world.gate("dispatch elsewhere --workspace shop --wait").exits(0);
        project.write("cart.js", "exports.items = [];");
        world.gate("submit elsewhere").exits(0);
        project.write("gate.toml", &format!("{CONTRACT}sandbox.prepare = '{BUILD}'\n"));
        world.gate("dispatch built --workspace shop --wait").exits(0);

        replace(&project, "libs/rates/table.js", "exports.vat = 999;");
        world.gate("submit built").exits(1).says("999");
        project.write("gate.toml", CONTRACT);
        world.gate("submit unbuilt").exits(3).says("installed-copy").says("sandbox.prepare");

        replace(&project, "libs/rates/table.js", "exports.vat = 10 + 10;");
        project.shell(BUILD);
        install(&project, installer);
        world.gate("submit built").exits(0);
    }
}

#[test]
fn a_list_of_files_is_read_as_npm_reads_it() {
    const FILES: [&str; 7] = [
        "a.js",
        "a.test.js",
        "lib/a.js",
        "lib/a.test.js",
        "lib/dev/a.js",
        "lib/fixtures/a.js",
        "src/a.js",
    ];
    let is_installed = "file => require('fs').existsSync('node_modules/@shop/rates/' + file)";
    let script = format!("console.log('<' + {FILES:?}.filter({is_installed}) + '>');");
    for list in [
        r#"["*.js"]"#,
        r#"["a.js", "./lib", "!lib/dev"]"#,
        r#"["lib/**", "src/", "!*.test.js"]"#,
        r#"["{lib,src}/*.js"]"#,
        r#"["src/**/!(*.test).js"]"#,
        "null",
    ] {
        let world = World::new();
        let project = shop(&world, &format!(r#""files": {list}"#));
        project
            .write("gate.toml", "integration.command = 'node list.js; false'")
            .write("list.js", &script);
        install(&project, NPM);
        world.gate("dispatch one --workspace shop --wait").exits(0);
        for file in FILES {
            project.write(&format!("libs/rates/{file}"), "exports.a = 1;");
        }
        project.write("libs/rates/lib/.npmignore", "fixtures\r\n");
        let verdict = world.gate("submit one").exits(1);
        install(&project, NPM);
        verdict.says(project.shell("node list.js").stdout.trim());
    }
}

#[test]
fn prepare_may_use_what_it_builds_and_remove_what_is_ignored() {
    const BUILD: &str = "cd libs/rates && rm -rf out && mkdir out && cp *.js out";
    let world = World::new();
    let project = shop(&world, r#""main": "out/index.js", "files": ["out"]"#);
    project.write(".gitignore", "node_modules\nout\n").shell(BUILD);
    install(&project, NPM);
    world.gate("dispatch unbuilt --workspace shop --wait").exits(0);
    project.write(
        "gate.toml",
        &format!("{CONTRACT}sandbox.prepare = '({BUILD}) && node -r @shop/rates -e 0'\n"),
    );
    world.gate("dispatch built --workspace shop --wait").exits(0);

    project.shell("mv libs/rates/table.js libs/rates/moved.js");
    world.gate("submit built").exits(1).says("prepare-failed").says("Cannot find module './table'");
    project.write("libs/rates/index.js", "module.exports = require('./moved');");
    world.gate("submit built").exits(0);
    world.gate("submit unbuilt").exits(3).says("libs/rates/out/index.js, which is neither");
}

#[test]
fn an_example_gets_the_project_around_it() {
    for installer in INSTALLERS {
        let world = World::new();
        let project = world.project("rates", CONTRACT);
        project
            .write("package.json", r#"{"name": "@shop/rates", "version": "1.0.0"}"#)
            .write("index.js", "exports.vat = 20;")
            .write(".gitignore", "node_modules\n")
            .write("example/package.json", r#"{"dependencies": {"@shop/rates": "file:.."}}"#)
            .write("example/vat.test.js", VAT_TEST)
            .commit();
        install(&project, installer);
        world.gate("dispatch one --workspace rates --wait").exits(0);
        replace(&project, "index.js", "exports.vat = 999;");
        world.gate("submit one").exits(1).says("999");
        replace(&project, "index.js", "exports.vat = 10 + 10;");
        install(project.commit(), installer);
        world.gate("submit one").exits(0);
    }
}

#[test]
fn jest_runs_from_behind_pnpms_link() {
    let world = World::new();
    let project = shop(&world, r#""private": true"#);
    project.write("gate.toml", "tests.runner = 'jest'\n");
    project.write("vat.test.js", "test('vat', () => expect(require('@shop/rates').vat).toBe(19));");
    project.shell(
        "pnpm add --save-dev jest@30.5.2 --store-dir ../store --config.strict-dep-builds=false",
    );
    world.gate("dispatch one --workspace shop --wait").exits(0);
    replace(&project, "libs/rates/table.js", "exports.vat = 19;");
    world.gate("submit one").exits(0);
}
