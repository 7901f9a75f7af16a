//! What a scan makes of each language's files and folders.

use gate_snapshot::{Described, RelPath, TreeLimits};
use std::process::Command;

fn describe_after(script: &str) -> Described {
    let workspace = tempfile::tempdir().unwrap();
    let mut shell = Command::new("sh");
    assert!(shell.args(["-ec", script]).current_dir(&workspace).status().unwrap().success());
    let known_files = gate_languages::all().known_files();
    gate_snapshot::describe(workspace.path(), None, TreeLimits::NONE, known_files, None).unwrap()
}

fn names<'a>(paths: impl IntoIterator<Item = &'a RelPath>) -> String {
    paths.into_iter().map(RelPath::to_string).collect::<Vec<_>>().join(" ")
}

#[test]
fn packages_are_listed_and_source_cannot_pose_as_them() {
    let found = describe_after(
        "for folder in env new; do mkdir -p $folder/bin; touch $folder/pyvenv.cfg $folder/bin/python; done
         touch new/module.py; mkdir -p web/node_modules/a; touch web/node_modules/a/index.js
         ln -s env .venv; ln -s env other",
    );
    let folders = found.dependencies.iter().map(|folder| &folder.path);
    assert_eq!(names(folders), ".venv env web/node_modules");
    let delivered = names(found.outline.manifest.paths());
    assert_eq!(delivered, "new/bin/python new/module.py new/pyvenv.cfg other");
}

#[test]
fn caches_and_build_output_are_left_out() {
    let found = describe_after(
        "printf 'dist\\nout\\n' > .gitignore
         for folder in __pycache__ .tox dist out target web/dist web/build crate/target; do mkdir -p $folder; touch $folder/a; done
         touch web/package.json crate/Cargo.toml crate/target/CACHEDIR.TAG out/CACHEDIR.TAG",
    );
    let delivered = names(found.outline.manifest.paths());
    assert_eq!(delivered, ".gitignore crate/Cargo.toml target/a web/build/a web/package.json");
    assert_eq!(names(&found.staying), "dist/a");
}

#[test]
fn of_ignored_files_only_code_and_lock_files_travel() {
    let found = describe_after(
        "echo '*' > .gitignore; touch a.c a.go a.py a.rs a.ts a.txt secrets.py Cargo.lock go.sum uv.lock yarn.lock",
    );
    assert_eq!(names(&found.staying), ".gitignore a.txt secrets.py");
}
