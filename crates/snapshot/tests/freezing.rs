use gate_snapshot::*;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, LazyLock};
use tempfile::TempDir;

static ENVIRONMENTS: FileKinds = FileKinds {
    package_folder: Some(PackageFolder {
        kind: DependencyKind::VirtualEnv,
        sign: PackageSign::Content {
            markers: &["marker"],
            confirm: |at| !at.join("source").exists(),
        },
        link_names: &[],
        top_caches: &[],
        nested_caches: &[],
    }),
    ..FileKinds::NONE
};
static KNOWN_FILES: LazyLock<KnownFiles> = LazyLock::new(|| KnownFiles::new([&ENVIRONMENTS]));

struct Setup {
    folder: TempDir,
    workspace: PathBuf,
    store: TreeStore,
}

impl Setup {
    fn new(script: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let workspace = folder.path().canonicalize().unwrap().join("workspace");
        fs::create_dir(&workspace).unwrap();
        let setup = Self {
            store: TreeStore::open(&folder.path().join("store"), &KNOWN_FILES).unwrap(),
            folder,
            workspace,
        };
        setup.shell(script);
        setup
    }

    fn shell(&self, script: &str) -> String {
        let script = format!(
            "commit() {{ git add --all; git -c user.name=test -c user.email=test@example.invalid commit -qm test; }}\n{script}"
        );
        let output = Command::new("sh")
            .args(["-ec", &script])
            .current_dir(&self.workspace)
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn freeze(&self) -> Arc<Baseline> {
        self.store.freeze(&self.workspace).unwrap().0
    }

    fn snapshot(&self, baseline: &Arc<Baseline>) -> Snapshot {
        self.store
            .snapshot(&self.workspace, baseline.clone(), &self.folder.path().join("snapshot"))
            .unwrap()
    }
}

fn names<'a>(paths: impl IntoIterator<Item = &'a RelPath>) -> String {
    paths.into_iter().map(RelPath::to_string).collect::<Vec<_>>().join(" ")
}

fn path(text: &str) -> RelPath {
    RelPath::new(text).unwrap()
}

#[test]
fn the_delivery_is_what_git_would_see() {
    let setup = Setup::new(
        "git init -q; mkdir -p out/deep docs; printf '*.log\\r\\n!keep.log\\n/out/\\n' > .gitignore; echo '!*.log' > docs/.gitignore
         echo private > .git/info/exclude; touch a.txt a.log keep.log docs/b.log private out/made out/deep/forced
         ln -s a.txt link; git add --force out/deep/forced",
    );
    let baseline = setup.freeze();
    let seen =
        setup.shell("git ls-files --cached --others --exclude-standard | LC_ALL=C sort | xargs");
    assert_eq!(names(baseline.manifest().paths()), seen.trim());
    assert_eq!(names(baseline.ignored().paths()), "a.log out/made private");
    assert!(baseline.location(&path("link")).is_symlink());
}

#[test]
fn a_snapshot_holds_only_what_changed() {
    let setup = Setup::new(
        "echo '*.log' > .gitignore; for name in same touched edited deleted mode same.log edited.log; do echo 1 > $name; done",
    );
    let baseline = setup.freeze();
    setup.shell("touch touched same.log added new.log; echo 2 > edited; echo 2 > edited.log; rm deleted; chmod +x mode; echo same >> .gitignore");
    let snapshot = setup.snapshot(&baseline);
    assert_eq!(names(snapshot.changes().keys()), ".gitignore added deleted edited mode");
    assert_eq!(names(snapshot.left_out()), "edited.log new.log");
    assert_eq!(fs::read_dir(snapshot.changed_files()).unwrap().count(), 4);
    assert_eq!(snapshot.text(&path("edited")).unwrap().unwrap(), "2\n");
    assert_eq!(baseline.text(&path("edited")).unwrap().unwrap(), "1\n");

    let reopened = setup
        .store
        .load_snapshot(
            setup.store.load(baseline.id()).unwrap(),
            &setup.folder.path().join("snapshot"),
        )
        .unwrap();
    assert_eq!(reopened.manifest().digest(), snapshot.manifest().digest());
    assert_ne!(baseline.manifest().digest(), snapshot.manifest().digest());
}

#[test]
fn baselines_share_their_unchanged_files() {
    let setup = Setup::new("echo 1 > same; echo 1 > edited; ln -s same link");
    let first = setup.freeze();
    assert_eq!(setup.freeze().id(), first.id());
    setup.shell("echo 2 > edited");
    let second = setup.freeze();
    let inodes = |name| {
        [&first, &second].map(|tree| tree.location(&path(name)).symlink_metadata().unwrap().ino())
    };
    assert_eq!(["same", "link", "edited"].map(inodes).map(|[a, b]| a == b), [true, true, false]);
    assert_eq!(first.text(&path("edited")).unwrap().unwrap(), "1\n");
}

#[test]
fn dependency_folders_are_listed_and_source_cannot_pose_as_one() {
    let setup = Setup::new("mkdir src; touch src/data");
    let baseline = setup.freeze();
    setup.shell("mkdir env new; touch env/marker src/marker new/marker new/source");
    let snapshot = setup.snapshot(&baseline);
    assert_eq!(names(snapshot.dependencies().iter().map(|folder| &folder.path)), "env");
    assert!(snapshot.changes().keys().all(|path| path.is_below_any(&["src", "new"])));
}

#[test]
fn a_revision_freezes_like_its_checkout_and_runs_nothing_that_the_repository_names() {
    let setup = Setup::new(
        "git init -q; mkdir bin; echo '* filter=evil' > .gitattributes; echo 1 > bin/run; chmod +x bin/run; ln -s bin/run link; commit",
    );
    setup.shell(
        "for key in core.fsmonitor filter.evil.smudge filter.evil.clean; do git config $key 'touch ../ran'; done",
    );
    let checkout = setup.freeze().manifest().clone();
    setup.shell("echo sneaked > .gitignore; touch sneaked");
    let (baseline, _) = setup.store.freeze_revision(&setup.workspace, "HEAD", |_| true).unwrap();
    assert_eq!(*baseline.manifest(), checkout);
    assert_eq!(names(baseline.ignored().paths()), "");
    setup.shell("echo 2 > bin/run");
    let refusal = setup.store.freeze_revision(&setup.workspace, "HEAD", |_| true).unwrap_err();
    assert!(refusal.to_string().contains("bin/run has changed"), "{refusal}");
    assert!(!setup.folder.path().join("ran").exists());
}

#[test]
fn an_lfs_pointer_stands_for_the_file_that_matches_it() {
    let setup = Setup::new(
        "git init -q; for name in same edited; do
           printf 'version https://git-lfs.github.com/spec/v1\\noid sha256:%s\\nsize 4\\n' $(echo big | sha256sum | cut -c-64) > $name
         done; commit; echo big > same; echo other > edited",
    );
    let refusal = setup.store.freeze_revision(&setup.workspace, "HEAD", |_| true).unwrap_err();
    assert!(refusal.to_string().contains("edited is in Git LFS"), "{refusal}");
    setup.shell("echo big > edited");
    let (baseline, _) = setup.store.freeze_revision(&setup.workspace, "HEAD", |_| true).unwrap();
    assert_eq!(baseline.text(&path("same")).unwrap().unwrap(), "big\n");
    assert_eq!(names(setup.snapshot(&baseline).changes().keys()), "");
}

#[test]
fn links_are_followed_only_inside_the_tree() {
    let setup = Setup::new(
        "mkdir a; touch a/file; ln -s a folder; ln -s ../folder/file a/link; ln -s .. up; ln -s /etc out; ln -s loop loop",
    );
    let baseline = setup.freeze();
    assert_eq!(baseline.follow_links(&path("folder/link")), Some(path("a/file")));
    assert_eq!(
        ["up/workspace", "out/passwd", "loop"].map(|link| baseline.follow_links(&path(link))),
        [None, None, None]
    );
}
