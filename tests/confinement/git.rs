//! Commands can read git's history, and none of its credentials.

use crate::support::*;

const URL: &str = "https://user:made-up@example.invalid";

/// Puts a credential into each place that git and its tools keep one in.
fn plant_credentials(project: &Project) {
    project.shell(&format!(
        "own=$(git rev-parse --git-dir) common=$(git rev-parse --git-common-dir)
         git config remote.origin.url {URL}/project.git
         git config url.{URL}/.insteadOf https://example.invalid/
         git config http.extraHeader 'Authorization: made-up'
         git config extensions.worktreeConfig true
         git config --worktree credential.helper '!echo password=made-up'
         git config include.path more && git config --file $common/more lfs.url {URL}
         mkdir -p $common/logs $common/lfs/logs $common/hooks
         for file in $own/FETCH_HEAD $common/credentials $common/logs/old $common/lfs/logs/a $common/hooks/a; do
             echo {URL} > $file
         done"
    ));
}

/// Judges `workspace` in each kind of isolation, by a command that runs `script` and then searches git's folders.
fn assert_git_works_without_credentials(world: &World, workspace: &str, script: &str) {
    let real = Project(world.path(workspace))
        .shell("git rev-parse --path-format=absolute --git-common-dir")
        .stdout;
    // The spelling keeps the real path from being translated, and the script from finding itself.
    let real = real.trim().replace('/', "/''");
    let command = format!(
        "set -ex\n{script}\ntest \"$(git remote get-url origin)\" = https://example.invalid/project.git\n\
         test -z \"$(grep -Rsl 'made''-up' \"$(git rev-parse --git-common-dir)\" {real} {real}/config)\"\n\
         test -z \"$(grep -s helper /etc/gitconfig)\"\nls /etc > /dev/null"
    );
    Project(world.path(""))
        .write("contract.toml", &format!("integration.command = {}", toml::Value::from(command)));
    for isolation in ["namespace", "process"] {
        world
            .gate(&format!(
                "check --workspace {workspace} --contract contract.toml --isolation {isolation}"
            ))
            .exits(0);
    }
}

const READS_HISTORY: &str = "test \"$(git describe --tags --dirty)\" = v1
    test -z \"$(git status --porcelain)\"
    git ls-files | grep -q notes.txt";

#[test]
fn each_kind_of_repository_can_be_read() {
    for options in ["", "--object-format=sha256", "--ref-format=reftable"] {
        let world = World::without_runner();
        let project = Project(world.path("project"));
        project
            .write("notes.txt", "text")
            .write("other/file", "text")
            .shell(&format!("git init -q {options}"));
        project.commit().shell("git tag v1; git update-index --split-index");
        plant_credentials(&project);
        assert_git_works_without_credentials(&world, "project", READS_HISTORY);
    }
}

#[test]
fn a_sparse_linked_worktree_can_be_read() {
    let world = World::without_runner();
    let main = Project(world.path("main"));
    main.write("notes.txt", "text").write("other/file", "text").commit();
    main.shell("git tag v1; git gc -q; git worktree add -q ../linked; git -C ../linked sparse-checkout set nothing");
    plant_credentials(&main);
    plant_credentials(&Project(world.path("linked")));
    assert_git_works_without_credentials(
        &world,
        "linked",
        &format!("{READS_HISTORY}\ngit sparse-checkout list"),
    );
}

#[test]
fn submodules_can_be_read_from_above_and_from_inside() {
    let world = World::without_runner();
    for name in ["inner", "library", "project"] {
        Project(world.path(name)).write("notes.txt", "text").commit();
    }
    let add = "git -c protocol.file.allow=always submodule";
    Project(world.path("library"))
        .shell(&format!("{add} add -q ../inner; git commit -qm inner; git tag v1"));
    let project = Project(world.path("project"));
    project.shell(&format!(
        "{add} add -q ../library third/library; {add} update -q --init --recursive"
    ));
    project.commit().shell("git tag v1");
    for checkout in ["project", "project/third/library", "project/third/library/inner"] {
        plant_credentials(&Project(world.path(checkout)));
    }
    let script =
        format!("{READS_HISTORY}\ngit --git-dir .git/modules/third/library describe --tags");
    assert_git_works_without_credentials(&world, "project", &script);
    assert_git_works_without_credentials(&world, "project/third/library", READS_HISTORY);
}

#[test]
fn a_checkout_that_the_contract_shows_has_no_credentials_either() {
    let world = World::without_runner();
    let other = Project(world.path("other"));
    plant_credentials(other.write("notes.txt", "text").commit());
    let other = other.0.display();
    let command = format!("git -C {other} log && ! grep -r made-up {other}");
    world
        .project(
            "project",
            &format!("sandbox.read = ['{other}']\nintegration.command = '{command}'"),
        )
        .commit();
    world.gate("check --workspace project").exits(0);
}

#[test]
fn a_link_in_gits_folder_shows_nothing_of_the_host() {
    let world = World::without_runner();
    let project =
        world.project("project", "integration.command = 'git log && ! grep -Rs made-up .git'");
    project.write("../outside/exclude", "made-up").commit();
    project.shell(
        "rm -rf .git/info .git/description; ln -s ../../outside .git/info; ln -s ../../outside/exclude .git/description",
    );
    world.gate("check --workspace project").exits(0);
}
