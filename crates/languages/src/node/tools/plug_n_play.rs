//! Yarn's Plug'n'Play. There is no `node_modules`: a script that Node loads first finds each package in a zip file.

use crate::shared::folders::text_at;
use gate_ecosystem::Project;
use gate_exec::{Host, TaskSpec, ToolSearch};
use gate_snapshot::{RelPath, Tree};
use gate_verdict::{Code, GateError};
use serde::Deserialize;
use serde_json::Value;
use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

pub(crate) const SCRIPT: &str = ".pnp.cjs";
pub(crate) const LOADER: &str = ".pnp.loader.mjs";
/// Has the list of packages, where the script does not.
pub(crate) const DATA: &str = ".pnp.data.json";
const LOCK_FILE: &str = "yarn.lock";

pub(super) struct PlugNPlay {
    /// The folder that has the script.
    folder: RelPath,
    workspace: PathBuf,
    /// The baseline's, which is what commands see.
    listing: String,
    packages: OnceLock<Packages>,
    has_loader: bool,
    /// The zip files, where the project has none of its own.
    pub shared_cache: Option<PathBuf>,
}

/// By name and by reference. The project itself is also listed without either.
type Packages = Vec<(Option<String>, Vec<(Option<String>, Package)>)>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Package {
    package_location: String,
    /// Each has a reference, or a name and a reference if it is an alias.
    package_dependencies: Vec<(String, Value)>,
}

impl PlugNPlay {
    pub(super) fn find(search: &ToolSearch<'_>) -> Option<Self> {
        // A path from the top finds the file of just that folder.
        let read = |folder: &RelPath, name: &str| (search.read)(&folder.child(name).to_string());
        let mut folders = [search.folder.clone()].into_iter().chain(search.folder.folders());
        let (folder, script) =
            folders.find_map(|folder| Some((folder.clone(), read(&folder, SCRIPT)?)))?;
        let settings = read(&folder, ".yarnrc.yml").unwrap_or_default();
        let linker = settings.lines().find_map(|line| line.strip_prefix("nodeLinker:"));
        let is_chosen = linker
            .is_none_or(|linker| !linker.contains("node-modules") && !linker.contains("pnpm"))
            && read(&folder, LOCK_FILE).is_some_and(|text| text.contains("__metadata:"));
        // On another machine, the zip files are not at hand.
        if !is_chosen || !search.workspace.is_dir() {
            return None;
        }
        let listing = read(&folder, DATA).unwrap_or(script);
        let is_shared = listing.contains(r#""packageLocation": "../"#);
        Some(Self {
            has_loader: read(&folder, LOADER).is_some(),
            shared_cache: if is_shared { shared_cache(search.host) } else { None },
            workspace: search.workspace.to_owned(),
            packages: OnceLock::new(),
            listing,
            folder,
        })
    }

    /// Ignored files may be the work's own, so they alone can't have Node load a script first.
    pub(super) fn is_vouched_for(&self, task_spec: &TaskSpec) -> bool {
        task_spec.baseline.manifest().contains(&self.folder.child(LOCK_FILE))
    }

    /// What `yarn node` adds to `NODE_OPTIONS`.
    pub(super) fn node_options(&self, workspace: &Path) -> String {
        let folder = workspace.join(&self.folder);
        let require = option("--require", &folder.join(SCRIPT).to_string_lossy());
        if !self.has_loader {
            return require;
        }
        // Node takes this path for a URL.
        let loader = folder.join(LOADER).to_string_lossy().replace('%', "%25");
        let loader = loader.replace('#', "%23").replace('?', "%3F");
        format!("{require} {}", option("--experimental-loader", &loader))
    }

    /// The package that code in `folder` gets by this name. Its path leads through a zip file.
    pub(super) fn package(&self, folder: &RelPath, name: &str) -> Option<PathBuf> {
        let mut users = self.packages_around(folder).into_iter();
        Some(self.location(users.find_map(|user| self.dependency(user, name))?))
    }

    /// The same, for one that a dependency brings along.
    pub(super) fn indirect_package(&self, folder: &RelPath, name: &str) -> Option<PathBuf> {
        for user in self.packages_around(folder) {
            let names = user.package_dependencies.iter().map(|(name, _)| name);
            let mut direct = names.filter_map(|name| self.dependency(user, name));
            if let Some(package) = direct.find_map(|direct| self.dependency(direct, name)) {
                return Some(self.location(package));
            }
        }
        None
    }

    /// That of the package at `location`, if it came from a registry.
    pub(super) fn version(&self, location: &Path) -> Option<String> {
        let mut all = self.packages().iter().flat_map(|(_, versions)| versions);
        let (reference, _) = all.find(|(_, package)| self.location(package) == location)?;
        Some(reference.as_ref()?.rsplit_once("npm:")?.1.to_owned())
    }

    /// A gate error where a command would not load the packages that the work asks for.
    pub(super) fn check(&self, project: Project<'_>) -> Result<(), GateError> {
        if !self.is_vouched_for(project.task_spec) {
            let reason = format!("there is a {SCRIPT}, and git ignores the {LOCK_FILE} beside it");
            let fix = format!("Commit {LOCK_FILE}, or remove {SCRIPT}.");
            return Err(GateError::new(Code::EnvironmentMissing, reason, fix));
        }
        if self.shared_cache.is_some() && !project.capabilities().mounts_tree_in_place {
            let reason = "under process isolation, Plug'n'Play can't find Yarn's global cache";
            let fix = "Use namespace isolation, or set `enableGlobalCache: false` in .yarnrc.yml and run `yarn install`.";
            return Err(GateError::new(Code::EnvironmentMissing, reason, fix));
        }
        let (baseline, script) = (&project.task_spec.baseline, self.folder.child(SCRIPT));
        let lock_file = self.folder.child(LOCK_FILE);
        let is_outdated = |name: &str| {
            let path = self.folder.child(name);
            text_at(&baseline.files().join(&path)) != text_at(&self.workspace.join(&path))
        };
        if project.snapshot.is_some_and(|snapshot| snapshot.changes().contains_key(&lock_file))
            && !baseline.manifest().contains(&script)
            && (is_outdated(SCRIPT) || is_outdated(DATA))
        {
            let reason =
                format!("the work installs other packages, and {script} is fixed at dispatch");
            let fix = "Dispatch the task again now that they are installed, or judge the work with `gate check`. With `nodeLinker: node-modules` in .yarnrc.yml, packages may change during a task.";
            return Err(GateError::new(Code::EnvironmentMissing, reason, fix));
        }
        Ok(())
    }

    fn packages(&self) -> &Packages {
        self.packages.get_or_init(|| {
            let (_, rest) = self.listing.split_once("\"packageRegistryData\":").unwrap_or_default();
            // Yarn 4 has the JSON in a string, whose lines end in a backslash.
            let json = rest.replace("\\\n", "");
            let mut values = serde_json::Deserializer::from_str(&json).into_iter();
            values.next().and_then(Result::ok).unwrap_or_default()
        })
    }

    /// The project's own that hold `folder`, the nearest first.
    fn packages_around(&self, folder: &RelPath) -> Vec<&Package> {
        let folder = self.workspace.join(folder);
        let all = self.packages().iter().flat_map(|(_, versions)| versions);
        let mut around: Vec<&Package> = all.map(|(_, package)| package).collect();
        around.retain(|package| folder.starts_with(self.location(package)));
        around.sort_by_key(|package| std::cmp::Reverse(package.package_location.len()));
        around
    }

    fn dependency(&self, user: &Package, name: &str) -> Option<&Package> {
        let (_, target) = user.package_dependencies.iter().find(|(own, _)| own == name)?;
        let (name, reference) = match target.as_str() {
            Some(reference) => (name, reference),
            None => (target[0].as_str()?, target[1].as_str()?),
        };
        let (_, versions) = self.packages().iter().find(|(own, _)| own.as_deref() == Some(name))?;
        let (_, package) = versions.iter().find(|(own, _)| own.as_deref() == Some(reference))?;
        Some(package)
    }

    fn location(&self, package: &Package) -> PathBuf {
        let mut location = self.workspace.join(&self.folder);
        for part in Path::new(&package.package_location).components() {
            match part {
                Component::ParentDir => _ = location.pop(),
                Component::Normal(name) => location.push(name),
                _ => {}
            }
        }
        location
    }
}

/// Yarn replaces the options that it finds, and would leave half of a quoted value behind. It overlooks one with `=`.
fn option(name: &str, value: &str) -> String {
    if value.contains([' ', '"', '\\']) {
        format!("{name}={}", Value::from(value))
    } else {
        format!("{name} {value}")
    }
}

/// Whether the baseline has it for `folder`.
pub(crate) fn is_used(task_spec: &TaskSpec, folder: &RelPath) -> bool {
    let baseline = &task_spec.baseline;
    let mut scripts = folder.child(SCRIPT).folders().map(|folder| folder.child(SCRIPT));
    scripts
        .any(|script| baseline.manifest().contains(&script) || baseline.ignored().contains(&script))
}

/// Only the user's own settings count, since the sandbox will show it.
fn shared_cache(host: &Host) -> Option<PathBuf> {
    let settings = text_at(&host.home().join(".yarnrc.yml"));
    let folder = |variable: &str, key: &str| {
        let value = settings.lines().find_map(|line| line.strip_prefix(key));
        let set = value.map(|value| host.home().join(value.trim().trim_matches(['"', '\''])));
        host.folder(variable).map(Path::to_owned).or(set)
    };
    let global = folder("YARN_GLOBAL_FOLDER", "globalFolder:")
        .or_else(|| Some(host.folder("XDG_DATA_HOME")?.join("yarn/berry")))
        .unwrap_or_else(|| host.home().join(".yarn/berry"));
    let caches = folder("YARN_CACHE_FOLDER", "cacheFolder:").into_iter();
    caches.chain([global.join("cache")]).find(|cache| cache.is_dir())
}
