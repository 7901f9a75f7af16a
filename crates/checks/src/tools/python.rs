//! The project's interpreter, learnt from its files. Starting it outside the sandbox could run the workspace's code.

use super::{Host, Project, find_in, prefix};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub(crate) struct Python {
    pub executable: PathBuf,
    /// The 11 of 3.11.
    pub minor_version: Option<u8>,
    /// The folders that hold its installed packages.
    pub site_folders: Vec<PathBuf>,
}

impl Python {
    pub(super) fn at(executable: PathBuf, host: &Host) -> Self {
        let real = executable.canonicalize().unwrap_or_else(|_| executable.clone());
        let venv = venv_of(&executable);
        let from_name = || real.file_name()?.to_str()?.strip_prefix("python").and_then(minor_of);
        let from_venv = || {
            minor_of(
                &venv_setting(venv?, "version").or_else(|| venv_setting(venv?, "version_info"))?,
            )
        };
        let minor_version = from_name().or_else(from_venv);

        let library = format!("lib/python3.{}", minor_version.unwrap_or_default());
        let sites = |prefix: &Path| {
            let folders = [
                format!("{library}/site-packages"),
                format!("local/{library}/dist-packages"),
                "lib/python3/dist-packages".into(),
            ];
            folders.map(|folder| prefix.join(folder))
        };
        let mut site_folders: Vec<PathBuf> = venv.into_iter().flat_map(sites).collect();
        if venv.is_none_or(|venv| {
            venv_setting(venv, "include-system-site-packages").as_deref() == Some("true")
        }) {
            site_folders.extend(sites(&host.home().join(".local")));
            site_folders.extend(real.ancestors().nth(2).into_iter().flat_map(sites));
        }
        site_folders.retain(|folder| folder.is_dir());
        Self { executable, minor_version, site_folders }
    }

    /// The first interpreter on `path`, or else, when that lacks pytest, the one that the `pytest` there runs in.
    /// A shim's real folder is put before the shims, which are slow.
    pub(super) fn on_path(
        path: &mut Vec<PathBuf>,
        host: &Host,
        project: &Project<'_>,
    ) -> Option<Self> {
        let (index, found) = path.iter().enumerate().find_map(|(index, folder)| {
            let folder = std::slice::from_ref(folder);
            let found = find_in(folder, "python3").or_else(|| find_in(folder, "python"))?;
            let is_shim = prefix::interpreter_of(&found).is_some();
            Some((index, if is_shim { behind_shim(&found, host, project)? } else { found }))
        })?;
        if let Some(folder) = found.parent().filter(|folder| *folder != path[index]) {
            path.insert(index, folder.to_owned());
        }
        let first = Self::at(found, host);
        let of_pytest = || Some(Self::at(prefix::interpreter_of(&find_in(path, "pytest")?)?, host));
        let other = first.package("pytest").is_none().then(of_pytest).flatten();
        Some(
            other
                .filter(|other| other.minor_version.is_some() && other.package("pytest").is_some())
                .unwrap_or(first),
        )
    }

    pub fn venv(&self) -> Option<&Path> {
        venv_of(&self.executable)
    }

    pub fn package(&self, name: &str) -> Option<PathBuf> {
        self.site_folders.iter().map(|folder| folder.join(name)).find(|package| package.exists())
    }

    /// Whether a package of this name is installed.
    pub fn has_installed(&self, name: &str) -> bool {
        self.installed_module(name).is_some()
    }

    /// The site folder that has it, and its file there.
    fn installed_module(&self, name: &str) -> Option<(&PathBuf, String)> {
        let files = || [format!("{name}/__init__.py"), format!("{name}.py")];
        let mut places = self.site_folders.iter().flat_map(|site| files().map(|file| (site, file)));
        places.find(|(site, file)| site.join(file).exists())
    }

    /// Whether the package of this name was fetched, and not installed from a path.
    pub fn has_a_release(&self, name: &str) -> bool {
        let Some((site, file)) = self.installed_module(name) else { return false };
        let text = |file: PathBuf| {
            file.is_file().then(|| fs::read_to_string(file).ok()).flatten().unwrap_or_default()
        };
        let owns = |metadata: &PathBuf| {
            text(metadata.join("RECORD")).lines().any(|row| row.split(',').next() == Some(&file))
        };
        let mut owners = fs::read_dir(site)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
            .filter(owns);
        owners.any(|metadata| !text(metadata.join("direct_url.json")).contains("\"file://"))
    }

    /// Whether `import name` finds a standard or an installed module.
    pub fn provides(&self, name: &str) -> bool {
        let real = self.executable.canonicalize().unwrap_or_default();
        let library = real
            .ancestors()
            .nth(2)
            .unwrap_or(&real)
            .join(format!("lib/python3.{}", self.minor_version.unwrap_or_default()));
        self.has_installed(name)
            || [format!("{name}.py"), format!("{name}/__init__.py")]
                .iter()
                .any(|file| library.join(file).exists())
    }

    pub(super) fn needs(&self, host: &Host) -> Vec<PathBuf> {
        let user_site = self
            .site_folders
            .iter()
            .filter(|folder| folder.starts_with(host.home().join(".local/lib")));
        prefix::installations_behind(&self.executable)
            .into_iter()
            .chain(user_site.cloned())
            .collect()
    }
}

fn venv_of(executable: &Path) -> Option<&Path> {
    executable.ancestors().nth(2).filter(|prefix| prefix.join("pyvenv.cfg").is_file())
}

pub(super) fn venv_setting(venv: &Path, key: &str) -> Option<String> {
    let file = Some(venv.join("pyvenv.cfg")).filter(|file| file.is_file())?;
    let text = fs::read_to_string(file).ok()?;
    text.lines()
        .filter_map(|line| line.split_once('='))
        .find(|(name, _)| name.trim() == key)
        .map(|(_, value)| value.trim().to_owned())
}

fn minor_of(version: &str) -> Option<u8> {
    version.strip_prefix("3.")?.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// Asks a shim on the dispatcher's PATH for its interpreter, once for each task.
fn behind_shim(shim: &Path, host: &Host, project: &Project<'_>) -> Option<PathBuf> {
    let memo = project.memo_folder.map(|folder| folder.join("python"));
    if let Some(known) =
        memo.as_ref().and_then(|memo| fs::read_link(memo).ok()).filter(|known| known.is_file())
    {
        return Some(known);
    }
    let ask = |version: Option<&str>| {
        let mut command = Command::new(shim);
        // Away from the workspace and without `site`, nothing that the workspace names is run.
        command
            .args(["-I", "-S", "-c", "import sys; sys.stdout.write(sys.executable)"])
            .current_dir("/");
        command
            .env_clear()
            .envs(version.map(|version| ("PYENV_VERSION", version)))
            .envs(host.tool_variables());
        let output =
            command.stdin(Stdio::null()).output().ok().filter(|output| output.status.success())?;
        Some(PathBuf::from(OsStr::from_bytes(&output.stdout)))
            .filter(|executable| executable.is_file())
    };
    let is_plain = |version: &&str| {
        !version.starts_with('.')
            && version.chars().all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c))
    };
    let pinned = project
        .python_version
        .as_deref()
        .and_then(|text| text.split_whitespace().next())
        .filter(is_plain);
    let executable = pinned.and_then(|version| ask(Some(version))).or_else(|| ask(None))?;
    if let Some(memo) = memo {
        let _ = std::os::unix::fs::symlink(&executable, memo);
    }
    Some(executable)
}
