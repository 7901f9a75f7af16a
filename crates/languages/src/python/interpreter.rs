//! The project's interpreter, learnt from its files. Starting it outside the sandbox could run the workspace's code.

use crate::shared::folders::{names_in, text_at};
use gate_contract::Runner;
use gate_exec::{Host, ToolSearch, Toolchains, find_in, interpreter_of, link_chain};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub(super) struct Python {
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
    pub(super) fn on_path(search: &mut ToolSearch<'_>) -> Option<Self> {
        let (index, found) = search.path.iter().enumerate().find_map(|(index, folder)| {
            let folder = std::slice::from_ref(folder);
            let found = find_in(folder, "python3").or_else(|| find_in(folder, "python"))?;
            let is_shim = interpreter_of(&found).is_some();
            Some((index, if is_shim { behind_shim(&found, search)? } else { found }))
        })?;
        let (host, path) = (search.host, &mut *search.path);
        if let Some(folder) = found.parent().filter(|folder| *folder != path[index]) {
            path.insert(index, folder.to_owned());
        }
        let first = Self::at(found, host);
        let can_do_without = matches!(search.runner, Some(Runner::Unittest | Runner::Command));
        if can_do_without || first.package("pytest").is_some() {
            return Some(first);
        }
        let of_pytest = find_in(path, "pytest")
            .and_then(|pytest| interpreter_of(&pytest))
            .map(|it| Self::at(it, host));
        Some(
            of_pytest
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

    /// That of an installed distribution, as its metadata folder is named.
    pub fn version_of(&self, name: &str) -> Option<String> {
        let mut folders = self.site_folders.iter().flat_map(|site| names_in(site));
        folders.find_map(|folder| {
            let rest = folder.strip_prefix(name)?.strip_prefix('-')?;
            let version = rest.strip_suffix(".dist-info").or(rest.strip_suffix(".egg-info"))?;
            version.split('-').next().map(str::to_owned)
        })
    }

    /// Such as `3.11`, or `2.7`. Empty where its files don't tell.
    pub fn version(&self) -> String {
        if let Some(minor) = self.minor_version {
            return format!("3.{minor}");
        }
        let real = self.executable.canonicalize().unwrap_or_default();
        let is_2 = real.ends_with("python2.7") || real.with_file_name("python2.7").is_file();
        if is_2 && self.venv().is_some() { "2.7".to_owned() } else { String::new() }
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
        let owns = |metadata: &PathBuf| {
            text_at(&metadata.join("RECORD"))
                .lines()
                .any(|row| row.split(',').next() == Some(&file))
        };
        let mut owners = fs::read_dir(site)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
            .filter(owns);
        owners.any(|metadata| !text_at(&metadata.join("direct_url.json")).contains("\"file://"))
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

    pub(super) fn needs(&self, host: &Host, toolchains: Toolchains) -> Vec<PathBuf> {
        let user_site = self
            .site_folders
            .iter()
            .filter(|folder| folder.starts_with(host.home().join(".local/lib")));
        // A link on the way, as uv leaves in `~/.local/bin`, shows no more than the installation that it leads to.
        let mut links = link_chain(&self.executable);
        if links.pop().and_then(|real| toolchains.installation_around(&real)).is_none() {
            links.clear();
        }
        installations_behind(&self.executable, toolchains)
            .into_iter()
            .chain(links.into_iter().skip(1))
            .chain(user_site.cloned())
            .collect()
    }
}

fn venv_of(executable: &Path) -> Option<&Path> {
    executable.ancestors().nth(2).filter(|prefix| prefix.join("pyvenv.cfg").is_file())
}

/// Not so conda's base, which is the machine's Python and holds all other environments.
pub(super) fn is_conda_environment(prefix: &Path) -> bool {
    prefix.join("conda-meta").is_dir()
        && !prefix.join("pkgs").exists()
        && !prefix.join("envs").exists()
}

pub(super) fn is_installation(prefix: &Path) -> bool {
    let has_the_standard_library = |name: String| {
        name.starts_with("py") && prefix.join("lib").join(name).join("os.py").is_file()
    };
    names_in(&prefix.join("lib")).any(has_the_standard_library)
}

/// The installations that `program` passes through. Unlike a tool on the PATH, a workspace's link may name any file,
/// so nothing but a recognised installation is shown for it.
pub(super) fn installations_behind(program: &Path, toolchains: Toolchains) -> Vec<PathBuf> {
    let base = program.ancestors().nth(2).and_then(|venv| venv_setting(venv, "home"));
    let hops =
        link_chain(program).into_iter().chain(base.map(|bin| Path::new(&bin).join("python3")));
    hops.filter_map(|hop| toolchains.installation_around(&hop)).collect()
}

fn venv_setting(venv: &Path, key: &str) -> Option<String> {
    text_at(&venv.join("pyvenv.cfg"))
        .lines()
        .filter_map(|line| line.split_once('='))
        .find(|(name, _)| name.trim() == key)
        .map(|(_, value)| value.trim().to_owned())
}

fn minor_of(version: &str) -> Option<u8> {
    version.strip_prefix("3.")?.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// Asks a shim on the dispatcher's PATH for its interpreter, once for each task.
fn behind_shim(shim: &Path, search: &ToolSearch<'_>) -> Option<PathBuf> {
    let is_plain = |version: &&str| {
        !version.starts_with('.')
            && version.chars().all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c))
    };
    let version_file = (search.read)(".python-version");
    let pinned =
        version_file.as_deref().and_then(|text| text.split_whitespace().next()).filter(is_plain);
    let name = format!("python{}", pinned.unwrap_or_default());
    let link = search.task_folder.map(|folder| folder.join(name));
    if let Some(known) =
        link.as_ref().and_then(|link| fs::read_link(link).ok()).filter(|known| known.is_file())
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
            .envs(search.host.tool_variables());
        let output =
            command.stdin(Stdio::null()).output().ok().filter(|output| output.status.success())?;
        Some(PathBuf::from(OsStr::from_bytes(&output.stdout)))
            .filter(|executable| executable.is_file())
    };
    let executable = pinned.and_then(|version| ask(Some(version))).or_else(|| ask(None))?;
    if let Some(link) = link {
        let _ = std::os::unix::fs::symlink(&executable, link);
    }
    Some(executable)
}
