//! Which of a project's files a set-up command depends on. Lock files are not all: it may include, copy or build others.

use gate_snapshot::RelPath;
use rustix::fs::inotify;
use rustix::fs::inotify::{CreateFlags, ReadFlags, WatchFlags};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

const POLL: Duration = Duration::from_millis(5);
const PROSE: &[&str] = &["md", "rst", "txt"];

/// That a folder has a file of some type or name. An installer finds packages by that, without opening them.
pub(crate) type Mark = (RelPath, String);

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Inputs {
    /// What it did could not be followed.
    is_everything: bool,
    files: BTreeSet<RelPath>,
    /// Folders that it listed, each with the extension of a file that it read below. It would read a new one too.
    kinds: BTreeSet<(RelPath, String)>,
    /// Files of those kinds that it left unread.
    unread: BTreeSet<RelPath>,
    /// Every folder that it was shown, and whether it listed that.
    is_listed: BTreeMap<RelPath, bool>,
}

impl Inputs {
    /// Runs `command`, and notes which of `files` below `root` it uses. Having read a lock file says nothing of others.
    pub fn of<T>(
        root: &Path,
        files: &BTreeSet<&RelPath>,
        is_lock: impl Fn(&RelPath) -> bool,
        command: impl FnOnce() -> T,
    ) -> (T, Self) {
        let (watch, has_ended) = (Watch::new(root, files), &AtomicBool::new(false));
        let (result, opened) = std::thread::scope(|scope| {
            let follower = scope.spawn(move || watch?.follow(has_ended));
            let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(command));
            has_ended.store(true, Ordering::SeqCst);
            (
                result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
                follower.join().ok().flatten(),
            )
        });
        let Some(opened) = opened else {
            return (result, Self { is_everything: true, ..Self::default() });
        };
        let (read, unread): (BTreeSet<&RelPath>, BTreeSet<&RelPath>) =
            files.iter().partition(|file| opened.contains(file));
        let kinds = read.iter().filter(|file| !is_lock(file)).flat_map(|file| kinds_of(file));
        let mut inputs = Self {
            kinds: kinds.filter(|(folder, _)| opened.contains(folder)).collect(),
            ..Self::default()
        };
        inputs.unread = unread.into_iter().filter(|file| inputs.include(file)).cloned().collect();
        inputs.files = read.into_iter().cloned().collect();
        let folders = files.iter().flat_map(|file| file.folders());
        inputs.is_listed =
            folders.map(|folder| (folder.clone(), opened.contains(&folder))).collect();
        (result, inputs)
    }

    pub fn add<'a>(&mut self, files: impl IntoIterator<Item = &'a RelPath>) {
        self.files.extend(files.into_iter().cloned());
    }

    pub fn include(&self, path: &RelPath) -> bool {
        self.is_everything
            || self.files.contains(path)
            || !self.unread.contains(path) && kinds_of(path).any(|kind| self.kinds.contains(&kind))
    }

    /// What the command would see of `file` in its listings, if anything.
    pub fn mark(&self, file: &RelPath, package_markers: &[&str]) -> Option<Mark> {
        let (folder, extension) = (file.parent()?, file.extension());
        let is_seen = *file.folders().find_map(|folder| self.is_listed.get(&folder))?;
        let is_known_by_name = folder.is_root() || package_markers.contains(&&*file.name());
        (is_seen && !(folder.is_root() && PROSE.contains(&extension))).then(|| {
            (folder, if is_known_by_name { file.name().into_owned() } else { extension.to_owned() })
        })
    }

    pub fn marks<'a>(
        &self,
        files: impl Iterator<Item = &'a RelPath>,
        package_markers: &[&str],
    ) -> BTreeSet<Mark> {
        files.filter_map(|file| self.mark(file, package_markers)).collect()
    }
}

/// Every tool lists the top folder, so that stands only for the files right in it.
fn kinds_of(file: &RelPath) -> impl Iterator<Item = (RelPath, String)> {
    let is_at_the_top = file.parent().is_some_and(|folder| folder.is_root());
    file.folders()
        .filter(move |folder| is_at_the_top || !folder.is_root())
        .map(|folder| (folder, file.extension().to_owned()))
}

struct Watch {
    events: OwnedFd,
    folders: HashMap<i32, RelPath>,
}

impl Watch {
    fn new(root: &Path, files: &BTreeSet<&RelPath>) -> Option<Self> {
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
        let folders: BTreeSet<RelPath> =
            files.iter().flat_map(|file| file.folders()).chain([RelPath::default()]).collect();
        let uses = WatchFlags::OPEN | WatchFlags::MOVED_FROM;
        let watch = |folder: RelPath| {
            Some((inotify::add_watch(&events, root.join(&folder), uses).ok()?, folder))
        };
        Some(Self { folders: folders.into_iter().map(watch).collect::<Option<_>>()?, events })
    }

    /// The files and folders that were opened. `None` if some went unseen.
    fn follow(self, has_ended: &AtomicBool) -> Option<BTreeSet<RelPath>> {
        let (mut buffer, mut opened) = (vec![MaybeUninit::uninit(); 64 << 10], BTreeSet::new());
        let mut events = inotify::Reader::new(&self.events, &mut buffer);
        loop {
            let is_last_look = has_ended.load(Ordering::SeqCst);
            match events.next() {
                Ok(event) => {
                    // An overflow of the queue belongs to no folder.
                    let folder = self.folders.get(&event.wd())?;
                    let name =
                        event.file_name().map(|name| std::ffi::OsStr::from_bytes(name.to_bytes()));
                    let path = name.map_or_else(|| folder.clone(), |name| folder.child(name));
                    // A folder that is moved takes its files along, unopened.
                    if event.events().contains(ReadFlags::MOVED_FROM)
                        && self.folders.values().any(|it| *it == path)
                    {
                        return None;
                    }
                    opened.insert(path);
                }
                Err(rustix::io::Errno::AGAIN) if is_last_look => return Some(opened),
                Err(rustix::io::Errno::AGAIN) => std::thread::sleep(POLL),
                Err(_) => return None,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_read_counts_and_so_does_a_new_file_that_would_be() {
        let root = tempfile::tempdir().unwrap();
        let path = |path: &str| RelPath::new(path).unwrap();
        let files = [
            "lock.txt",
            "deps/a.txt",
            "deps/b.txt",
            "src/a/one.py",
            "src/a/data.csv",
            "moved.js",
            "tests/test_a.py",
        ]
        .map(path);
        for file in &files {
            std::fs::create_dir_all(root.path().join(file.parent().unwrap())).unwrap();
            std::fs::write(root.path().join(file), "").unwrap();
        }
        let inputs_of = |script: &str| {
            let run = || {
                std::process::Command::new("sh")
                    .args(["-ec", script])
                    .current_dir(&root)
                    .output()
                    .unwrap()
            };
            Inputs::of(root.path(), &files.iter().collect(), |file| *file == path("lock.txt"), run)
                .1
        };
        let inputs =
            inputs_of("cat lock.txt deps/a.txt src/*/*.py; ls . tests; mv moved.js elsewhere");
        for (file, counts) in [
            ("deps/a.txt", true),
            ("deps/b.txt", false),
            ("deps/new.txt", false),
            ("new.txt", false),
            ("moved.js", true),
            ("src/a/one.py", true),
            ("src/b/new.py", true),
            ("src/a/data.csv", false),
            ("tests/test_new.py", false),
        ] {
            assert_eq!(inputs.include(&path(file)), counts, "{file}");
        }
        let marks = inputs.marks(files.iter(), &["__init__.py"]);
        for (file, is_news) in [
            ("helper.py", true),
            ("NOTES.md", false),
            ("helpers/new.py", true),
            ("src/a/new.py", false),
            ("src/a/__init__.py", true),
            ("src/a/new.json", true),
            ("deps/new.json", false),
            ("deps/more/new.py", false),
        ] {
            assert_eq!(
                inputs
                    .mark(&path(file), &["__init__.py"])
                    .is_some_and(|mark| !marks.contains(&mark)),
                is_news,
                "{file}"
            );
        }
        assert!(inputs_of("mv src copy").include(&path("src/a/data.csv")));
    }
}
