//! Where Poetry, PDM, Pipenv, Hatch and conda keep a project's environments. The first choice comes first.
//!
//! Only the user's own settings say which folders are looked in. A file of the project can at most choose among them.

use crate::python::interpreter::Python;
use crate::shared::folders::{names_in, text_at};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE;
use gate_exec::Host;
use gate_snapshot::Digest;
use serde_json::Value;
use std::cmp::Reverse;
use std::path::{Path, PathBuf};

const CACHE: (&str, &str) = ("XDG_CACHE_HOME", ".cache");
const CONFIG: (&str, &str) = ("XDG_CONFIG_HOME", ".config");
const DATA: (&str, &str) = ("XDG_DATA_HOME", ".local/share");

pub(super) struct Project<'a> {
    pub host: &'a Host,
    pub path: &'a Path,
    /// Gives the baseline's text of a file in that folder.
    pub read: &'a dyn Fn(&str) -> Option<String>,
}

impl Project<'_> {
    fn variable(&self, name: &str) -> Option<PathBuf> {
        self.host.folder(name).map(Path::to_owned)
    }

    fn user_folder(&self, (variable, default): (&str, &str)) -> PathBuf {
        self.variable(variable).unwrap_or_else(|| self.host.home().join(default))
    }

    /// The folder that a setting names, perhaps from `~`.
    fn folder_in(&self, setting: &Value) -> Option<PathBuf> {
        let path = Path::new(setting.as_str()?);
        match path.strip_prefix("~") {
            Ok(inside) => Some(self.host.home().join(inside)),
            Err(_) => path.is_absolute().then(|| path.to_owned()),
        }
    }
}

/// Each is called `NAME-HASH-py3.12`, and `envs.toml` has the version that `poetry env use` chose.
pub(super) fn poetry(project: &Project<'_>) -> Vec<PathBuf> {
    let is_named = (project.read)("pyproject.toml").is_some_and(|text| text.contains("poetry"));
    if !is_named && (project.read)("poetry.lock").is_none() {
        return Vec::new();
    }
    let config = project.variable("POETRY_CONFIG_DIR");
    let config = config.unwrap_or_else(|| project.user_folder(CONFIG).join("pypoetry"));
    let settings = toml_at(&config.join("config.toml"));
    let cache = project
        .variable("POETRY_CACHE_DIR")
        .or_else(|| project.folder_in(&settings["cache-dir"]))
        .unwrap_or_else(|| project.user_folder(CACHE).join("pypoetry"));
    let store = project
        .variable("POETRY_VIRTUALENVS_PATH")
        .or_else(|| project.folder_in(&settings["virtualenvs"]["path"]))
        .unwrap_or_else(|| cache.join("virtualenvs"));
    let (hash, chosen) = (hash_of(project.path), toml_at(&store.join("envs.toml")));
    let mut found = latest_first(&store, |name| name.contains(&format!("-{hash}-py")));
    found.sort_by_key(|prefix| {
        let name = prefix.file_name().unwrap_or_default().to_string_lossy();
        name.rsplit_once("-py").is_none_or(|(base, version)| chosen[base]["minor"] != version)
    });
    found
}

/// `.pdm-python` names the interpreter. A central environment is called `FOLDER-HASH-NAME`.
pub(super) fn pdm(project: &Project<'_>) -> Option<PathBuf> {
    let interpreter = (project.read)(".pdm-python")?;
    let prefix = Path::new(interpreter.trim()).ancestors().nth(2)?;
    let settings = toml_at(&project.user_folder(CONFIG).join("pdm/config.toml"));
    let store = project.folder_in(&settings["venv"]["location"]);
    let store = store.unwrap_or_else(|| project.user_folder(DATA).join("pdm/venvs"));
    let start = format!("{}-", project.path.file_name()?.to_str()?);
    let (around, name) = (prefix.parent()?, prefix.file_name()?.to_str()?);
    let is_central = around == store && name.starts_with(&start);
    (is_central || around == project.path).then(|| prefix.to_owned())
}

/// Each is called `FOLDER-HASH`, where the hash is that of the manifest's path.
pub(super) fn pipenv(project: &Project<'_>) -> Vec<PathBuf> {
    let mut manifests = ["Pipfile", "pyproject.toml"].into_iter();
    let Some(manifest) = manifests.find(|name| (project.read)(name).is_some()) else {
        return Vec::new();
    };
    let store = project.variable("WORKON_HOME");
    let store = store.unwrap_or_else(|| project.user_folder(DATA).join("virtualenvs"));
    let hash = hash_of(&project.path.join(manifest));
    latest_first(&store, |name| name.contains(&format!("-{hash}")))
}

/// They are in `NAME/HASH`, where the default one is called `NAME`. One for tests comes before that.
pub(super) fn hatch(project: &Project<'_>) -> Vec<PathBuf> {
    if (project.read)("pyproject.toml").or_else(|| (project.read)("hatch.toml")).is_none() {
        return Vec::new();
    }
    let settings = toml_at(&project.user_folder(CONFIG).join("hatch/config.toml"));
    let data = project
        .variable("HATCH_DATA_DIR")
        .or_else(|| project.folder_in(&settings["dirs"]["data"]))
        .unwrap_or_else(|| project.user_folder(DATA).join("hatch"));
    let store = project.folder_in(&settings["dirs"]["env"]["virtual"]);
    let store = store.unwrap_or_else(|| data.join("env/virtual"));
    let mut found = Vec::new();
    for name in names_in(&store) {
        let own = store.join(&name).join(hash_of(project.path));
        let is_for_tests =
            |other: &str| other != name && other.trim_start_matches("hatch-").starts_with("test");
        found.extend(latest_first(&own, is_for_tests));
        found.extend(latest_first(&own, |other| other == name));
    }
    found.sort_by_key(|prefix| {
        Python::at(prefix.join("bin/python"), project.host).package("pytest").is_none()
    });
    found
}

/// conda, mamba and micromamba all list the environments that they have made in one file.
pub(super) fn conda(project: &Project<'_>) -> Vec<PathBuf> {
    let text = (project.read)("environment.yml").or_else(|| (project.read)("environment.yaml"));
    let text = text.unwrap_or_default();
    let value = text.lines().find_map(|line| line.strip_prefix("name:")?.split_whitespace().next());
    let Some(name) = value.map(|value| value.trim_matches(['"', '\''])) else { return Vec::new() };
    let listing = text_at(&project.host.home().join(".conda/environments.txt"));
    let has_the_name = |prefix: &PathBuf| prefix.file_name().is_some_and(|own| own == name);
    listing.lines().map(PathBuf::from).filter(has_the_name).collect()
}

/// How Poetry, Pipenv and Hatch tell projects of one name apart.
fn hash_of(path: &Path) -> String {
    URL_SAFE.encode(&Digest::of(path.as_os_str().as_encoded_bytes()).0[..6])
}

/// The environments in `store`, by when they were made.
fn latest_first(store: &Path, is_wanted: impl Fn(&str) -> bool) -> Vec<PathBuf> {
    let names = names_in(store).filter(|name| is_wanted(name));
    let mut found: Vec<PathBuf> = names.map(|name| store.join(name)).collect();
    found.sort_by_key(|prefix| {
        Reverse(prefix.join("pyvenv.cfg").metadata().and_then(|file| file.modified()).ok())
    });
    found
}

fn toml_at(file: &Path) -> Value {
    toml::from_str(&text_at(file)).unwrap_or_default()
}
