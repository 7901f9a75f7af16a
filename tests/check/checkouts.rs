//! A baseline from a commit has the files that a checkout of it has. Otherwise its tests would fail, and excuse the work.

use crate::support::*;

/// Its test passes while data.txt has `expected`, which is Python's spelling of bytes, and value.py is untouched.
fn project(world: &World, name: &str, attributes: &str, expected: &str) -> Project {
    let project = world.project(name, &format!("{TESTS_CONTRACT}must_pass = []\n"));
    let test = format!(
        "def test_data():\n    from value import VALUE\n\n    assert VALUE and {expected} in open('data.txt', 'rb').read()\n"
    );
    project
        .write("tests/test_data.py", &test)
        .write("tests/test_other.py", "def test_other():\n    pass\n");
    project
        .write("value.py", "VALUE = 1\n")
        .write(".gitattributes", &format!("data.txt {attributes}\n"));
    project
}

/// Commits data.txt as Git LFS does, and leaves the pointer in the workspace and the content in `store`.
fn lfs_project(world: &World, name: &str, store: &str) -> Project {
    let project = project(world, name, "filter=lfs -text", "b'21'");
    project.shell(&format!(
        "git init -q; git config filter.lfs.process ''; git config filter.lfs.clean ''; git config filter.lfs.required false
         id=$(echo 21 | sha256sum | cut -c-64); folder={store}/objects/$(echo $id | cut -c1-2)/$(echo $id | cut -c3-4)
         mkdir -p $folder; echo 21 > $folder/$id
         printf 'version https://git-lfs.github.com/spec/v1\\noid sha256:%s\\nsize 3\\n' $id > data.txt"
    ));
    project.commit();
    project
}

#[test]
fn changed_lfs_content_comes_from_the_local_store() {
    let world = World::without_runner();
    lfs_project(&world, "usual", ".git/lfs").shell("git worktree add -q ../linked");
    lfs_project(&world, "moved", "../store").shell("git config lfs.storage ../../store");
    for name in ["usual", "linked", "moved"] {
        Project(world.path(name)).write("data.txt", "99\n");
        world.gate(&format!("check --workspace {name}")).exits(1).says("test_data");
    }
    Project(world.path("store")).shell("for file in objects/*/*/*; do echo 99 > $file; done");
    world.gate("check --workspace moved").exits(3).says("data.txt").says("git lfs fetch");
}

#[test]
fn a_checkout_with_pointers_is_judged_unless_a_failing_test_needs_them() {
    let world = World::without_runner();
    let project = lfs_project(&world, "project", ".git/lfs");
    project.write("value.py", "VALUE = 0\n");
    world
        .gate("check --workspace project")
        .exits(3)
        .says("environment-missing")
        .says("git lfs fetch");

    project.write("tests/test_data.py", "def test_old_failure():\n    assert 1 == 2\n").commit();
    project.write("value.py", "VALUE = 2\n");
    world.gate("check --workspace project").exits(0).says("tolerated-failure");
}

#[test]
fn line_ends_encodings_and_ids_are_those_of_a_checkout() {
    for (attributes, setting, content, expected) in [
        ("text eol=crlf", "false", r"printf 'a\n'", r"b'a\r\n'"),
        ("", "true", r"printf 'a\n'", r"b'a\r\n'"),
        ("working-tree-encoding=UTF-16LE", "false", r"printf 'a\0\n\0'", r"b'a\0'"),
        ("ident", "false", "echo '$Id$'", "b'$Id: '"),
    ] {
        let world = World::without_runner();
        let project = project(&world, "repository/project", attributes, expected);
        project.shell(&format!("{content} > data.txt"));
        Project(world.path("repository")).commit();
        project.shell(&format!(
            "git config core.autocrlf {setting}; rm data.txt; git checkout -q data.txt"
        ));
        world
            .gate("check --workspace repository/project")
            .exits(0)
            .says("0 changed files")
            .says("2 passed");
        project.write("data.txt", "broken").write(".gitattributes", "");
        world.gate("check --workspace repository/project").exits(1).says("test_data");
    }
}

#[test]
fn a_filtered_file_is_the_workspaces_while_it_is_untouched_and_no_filter_runs() {
    let world = World::without_runner();
    let project = project(&world, "project", "filter=cipher", "b'plain'");
    project.write("data.txt", "plain").shell(
        "git init -q; for way in clean smudge; do git config filter.cipher.$way 'touch ../ran; tr a-z n-za-m'; done",
    );
    project.commit().write("value.py", "VALUE = 0\n").shell("rm ../ran");
    world.gate("check --workspace project").exits(1).says("test_data");
    project.write("data.txt", "other text");
    world.gate("check --workspace project").exits(3).says("data.txt").says("filter `cipher`");
    assert!(!world.path("ran").exists());
}
