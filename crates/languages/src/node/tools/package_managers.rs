//! What npm, pnpm and Yarn need to run a script in the sandbox.

use gate_exec::{Host, TaskSpec, ToolSearch, find_in};
use gate_snapshot::Tree;
use std::path::{Path, PathBuf};

const PROGRAMS: &[&str] = &["npm", "pnpm", "yarn", "corepack"];
/// They keep pnpm from fetching another version of itself, and from installing before it runs a script. Before
/// version 11, it reads npm's variables.
const PNPM_OFFLINE: &[(&str, &str)] = &[
    ("npm_config_manage_package_manager_versions", "false"),
    ("npm_config_verify_deps_before_run", "false"),
    ("pnpm_config_pm_on_fail", "ignore"),
    ("pnpm_config_verify_deps_before_run", "false"),
];

pub(super) struct PackageManagers {
    /// The packages of those on the PATH, whose programs are links into them.
    packages: Vec<PathBuf>,
    /// The versions that Corepack has fetched.
    corepack_cache: Option<PathBuf>,
}

impl PackageManagers {
    pub(super) fn find(search: &ToolSearch<'_>) -> Self {
        let programs = PROGRAMS.iter().filter_map(|name| find_in(search.path, name));
        Self {
            packages: programs.filter_map(|program| package_of(&program)).collect(),
            // The contract's set-up, which has no workspace yet, must be able to fill its own.
            corepack_cache: corepack_cache(search.host).filter(|_| search.workspace.is_dir()),
        }
    }

    pub(super) fn shown(&self) -> impl Iterator<Item = &PathBuf> {
        self.packages.iter().chain(&self.corepack_cache)
    }

    pub(super) fn variables(&self, task_spec: &TaskSpec) -> Vec<(&'static str, String)> {
        let mut variables = Vec::new();
        if let Some(cache) = self.corepack_cache.as_ref().filter(|_| task_spec.installed.is_none())
        {
            variables.push(("COREPACK_HOME", cache.display().to_string()));
        }
        if task_spec.contract.sandbox.network {
            return variables;
        }
        variables.push(("COREPACK_ENABLE_NETWORK", "0".to_owned()));
        variables.push(("npm_config_update_notifier", "false".to_owned()));
        // Or `npx` would wait a minute for a registry.
        variables.push(("npm_config_fetch_retries", "0".to_owned()));
        // npm warns of settings that it doesn't know.
        let mut folders = task_spec.project_folder.child("any").folders();
        if folders.any(|it| task_spec.baseline.manifest().contains(&it.child("pnpm-lock.yaml"))) {
            variables.extend(PNPM_OFFLINE.iter().map(|(name, value)| (*name, (*value).to_owned())));
        }
        variables
    }
}

fn package_of(program: &Path) -> Option<PathBuf> {
    let real = program.canonicalize().ok()?;
    let is_a_package = |folder: &&Path| {
        folder.join("package.json").is_file()
            && folder.ancestors().skip(1).take(2).any(|around| around.ends_with("node_modules"))
    };
    real.ancestors().find(is_a_package).map(Path::to_owned)
}

fn corepack_cache(host: &Host) -> Option<PathBuf> {
    let caches = host.folder("XDG_CACHE_HOME").map_or(host.home().join(".cache"), Path::to_owned);
    let cache = host.folder("COREPACK_HOME").map_or(caches.join("node/corepack"), Path::to_owned);
    cache.is_dir().then_some(cache)
}
