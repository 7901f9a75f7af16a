//! What pip, uv and their like need of the contract's `environment.setup`.

use gate_exec::{Host, Installer};
use gate_sandbox::Job;
use gate_snapshot::RelPath;
use std::ffi::OsStr;
use std::path::Path;

pub(super) const INSTALLER: Installer = Installer {
    lock_files: &[
        "pyproject.toml",
        "setup.py",
        "setup.cfg",
        "uv.lock",
        "poetry.lock",
        "pdm.lock",
        "pylock.toml",
        "Pipfile",
        "Pipfile.lock",
        ".python-version",
        "uv.toml",
        "poetry.toml",
    ],
    is_other_lock_file: is_a_list_of_requirements,
    package_markers: &["__init__.py"],
    stores: &[("UV_PYTHON_INSTALL_DIR", "python")],
    registry_variables: &["PIP_", "UV_"],
    first_line,
    adjust,
};

fn is_a_list_of_requirements(path: &RelPath) -> bool {
    matches!(path.extension(), "txt" | "in")
        && ["requirements", "constraints"].iter().any(|word| path.to_string().contains(word))
}

/// A virtual environment, for a `pip` that would otherwise install into the machine's Python.
fn first_line(commands: &str) -> Option<&'static str> {
    let has = |words: &[&str]| {
        commands.split(|c: char| !c.is_alphanumeric()).any(|word| words.contains(&word))
    };
    let needs_venv = has(&["pip", "pip3"]) && !has(&["venv", "virtualenv"]);
    needs_venv.then_some("python3 -m venv .venv && . .venv/bin/activate || exit")
}

fn adjust(job: &mut Job<'_>, _host: &Host, _stores: &Path) {
    // uv would install into the machine's.
    job.environment.remove(OsStr::new("VIRTUAL_ENV"));
    // A hard link into a cache that is thrown away would be copied anyway.
    job.environment.insert("UV_LINK_MODE".into(), "copy".into());
}
