//! What commands are shown of git's folders. Those also hold credentials: in settings, in `FETCH_HEAD`, in reflogs, in
//! hooks and in whatever a tool has put there. So only what it takes to read the history is listed.

use crate::git::{git_folders, git_own_folder, read_configuration};
use crate::git_settings::allowed_part;
use crate::scan::read_folder;
use std::path::{Path, PathBuf};

const SYSTEM_SETTINGS: &str = "/etc/gitconfig";
/// In the home folder. The last counts most.
const USER_SETTINGS: [&str; 2] = [".config/git/config", ".gitconfig"];
/// For a user who has none, since git makes no commit without one.
const IDENTITY: &str = "[user]\n\tname = gate\n\temail = gate@localhost\n";
const RECORDS: &[&str] = &[
    "HEAD",
    "ORIG_HEAD",
    "MERGE_HEAD",
    "commondir",
    "description",
    "gitdir",
    "index",
    "objects",
    "packed-refs",
    "refs",
    "reftable",
    "shallow",
];
/// Folders, each with what is shown in it.
const NESTED_RECORDS: &[(&str, &[&str])] = &[
    ("info", &["attributes", "exclude", "grafts", "sparse-checkout"]),
    ("lfs", &["objects"]),
    ("annex", &["objects"]),
];
const SETTINGS: &[&str] = &["config", "config.worktree"];
/// A submodule's name may have slashes, and it may have submodules itself.
const DEEPEST_SUBMODULE: usize = 32;

/// One repository's folder. The paths in it are relative.
pub struct GitView {
    pub folder: PathBuf,
    /// Shown as they are. None is a link, or lies below one.
    pub records: Vec<PathBuf>,
    /// Each file of settings, with what is shown in its place.
    pub settings: Vec<(PathBuf, Vec<u8>)>,
    /// For a linked worktree or a submodule: its `.git` file, with a content that names its own folder in full.
    pub pointer: Option<(PathBuf, Vec<u8>)>,
}

impl GitView {
    /// That of the checkout around `workspace`.
    pub fn of(workspace: &Path) -> Option<Self> {
        let mut folders = git_folders(workspace);
        let (folder, own) = (folders.pop()?, git_own_folder(workspace)?.canonicalize().ok()?);
        let pointer = folders
            .pop()
            .map(|file| (file, [b"gitdir: ", own.as_os_str().as_encoded_bytes(), b"\n"].concat()));
        let mut view = Self { folder, records: Vec::new(), settings: Vec::new(), pointer };
        view.add_repository(Path::new(""));
        let worktree = own.strip_prefix(&view.folder).ok()?;
        if worktree != Path::new("") {
            view.add_repository(worktree);
        }
        Some(view)
    }

    /// The user's own file of settings, with what is shown in its place.
    pub fn user_settings(home: &Path) -> (PathBuf, Vec<u8>) {
        let mut shown = IDENTITY.to_owned();
        for name in USER_SETTINGS {
            let text = home.join(name).canonicalize().ok().and_then(|it| read_configuration(&it));
            shown += &allowed_part(&text.unwrap_or_default());
        }
        (home.join(USER_SETTINGS[1]), shown.into_bytes())
    }

    fn add_repository(&mut self, inside: &Path) {
        for (name, found) in read_folder(&self.folder.join(inside)).unwrap_or_default() {
            let (path, name) = (inside.join(&name), name.to_string_lossy());
            if !found.is_file() && !found.is_dir() {
                continue;
            }
            if RECORDS.contains(&&*name) || name.starts_with("sharedindex.") {
                self.records.push(path);
            } else if SETTINGS.contains(&&*name) {
                let text = read_configuration(&self.folder.join(&path)).unwrap_or_default();
                self.settings.push((path, allowed_part(&text).into_bytes()));
            } else if name == "modules" {
                self.add_submodules(&path);
            } else if let Some((_, shown)) =
                NESTED_RECORDS.iter().find(|(folder, _)| *folder == name)
            {
                let is_plain = |part: &PathBuf| {
                    self.folder
                        .join(part)
                        .symlink_metadata()
                        .is_ok_and(|found| found.is_file() || found.is_dir())
                };
                let parts: Vec<PathBuf> =
                    shown.iter().map(|part| path.join(part)).filter(is_plain).collect();
                self.records.extend(parts);
            }
        }
    }

    fn add_submodules(&mut self, inside: &Path) {
        if inside.iter().count() > DEEPEST_SUBMODULE {
            return;
        }
        for (name, found) in read_folder(&self.folder.join(inside)).unwrap_or_default() {
            let path = inside.join(name);
            if found.is_dir() && self.folder.join(&path).join("HEAD").is_file() {
                self.add_repository(&path);
            } else if found.is_dir() {
                self.add_submodules(&path);
            }
        }
    }
}

/// The machine's own file of git's settings, with what is shown in its place.
pub fn system_git_settings() -> Option<(PathBuf, Vec<u8>)> {
    let file = Path::new(SYSTEM_SETTINGS).canonicalize().ok()?;
    let shown = allowed_part(&read_configuration(&file)?);
    Some((file, shown.into_bytes()))
}
