//! Which of the host's folders a tool needs, so that the sandbox shows those and nothing around them.

use super::Host;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

const MAX_LINK_HOPS: usize = 16;

/// For the tools in `folder`, which is on the PATH.
pub(super) fn needed_for_folder(folder: &Path, host: &Host) -> Vec<PathBuf> {
    let mut needed = vec![folder.to_owned()];
    let Some(parent) = folder.parent() else { return needed };
    if folder.ends_with("shims") {
        // The root of pyenv, asdf and their like.
        needed.push(parent.to_owned());
    } else if folder.join("rustup").exists() {
        // Not the whole of cargo's home, which has its credentials.
        let cargo = host.cargo_home();
        needed.extend(["registry", "git", "config.toml"].map(|name| cargo.join(name)));
        needed.push(
            host.folder("RUSTUP_HOME").map_or_else(|| host.home().join(".rustup"), Path::to_owned),
        );
    } else if is_installation(parent) {
        needed.push(parent.to_owned());
        needed.extend(installations_behind(&folder.join("python")));
    }
    needed
}

/// For one tool on the PATH, which may be a link or a script.
pub(super) fn needed_for_tool(tool: &Path, host: &Host) -> Vec<PathBuf> {
    let programs = [Some(tool.to_owned()), interpreter_of(tool)];
    let hops: Vec<PathBuf> =
        programs.iter().flatten().flat_map(|program| link_chain(program)).collect();
    let installed = |hop: &PathBuf| {
        installation_around(hop).map(|prefix| needed_for_folder(&prefix.join("bin"), host))
    };
    hops.iter().flat_map(|hop| installed(hop).unwrap_or_else(|| vec![hop.clone()])).collect()
}

/// The installations that `program` passes through. Unlike a tool on the PATH, a workspace's link may name any file,
/// so nothing but a recognised installation is shown for it.
pub(super) fn installations_behind(program: &Path) -> Vec<PathBuf> {
    let base =
        program.ancestors().nth(2).and_then(|venv| super::python::venv_setting(venv, "home"));
    let hops =
        link_chain(program).into_iter().chain(base.map(|bin| Path::new(&bin).join("python3")));
    hops.filter_map(|hop| installation_around(&hop)).collect()
}

pub(super) fn is_safe_to_show(path: &Path, host: &Host, workspace: &Path) -> bool {
    let Ok(real) = path.canonicalize() else { return false };
    let temporary = std::env::temp_dir();
    let private = [
        host.home(),
        workspace,
        &temporary,
        Path::new("/tmp"),
        Path::new("/var/tmp"),
        Path::new("/run"),
    ];
    !private.iter().any(|folder| folder.starts_with(&real) || folder.starts_with(path))
}

/// The absolute path in a script's `#!` line.
pub(super) fn interpreter_of(script: &Path) -> Option<PathBuf> {
    let mut start = Vec::new();
    File::open(script).ok()?.take(512).read_to_end(&mut start).ok()?;
    let line = String::from_utf8_lossy(start.strip_prefix(b"#!")?).into_owned();
    line.split_whitespace().next().map(PathBuf::from).filter(|path| path.is_absolute())
}

fn link_chain(program: &Path) -> Vec<PathBuf> {
    let next = |link: &PathBuf| {
        let target = link.parent()?.join(fs::read_link(link).ok()?);
        let is_plain = target.components().all(|part| part != std::path::Component::ParentDir);
        if is_plain {
            Some(target)
        } else {
            Some(target.parent()?.canonicalize().ok()?.join(target.file_name()?))
        }
    };
    std::iter::successors(Some(program.to_owned()), next).take(MAX_LINK_HOPS).collect()
}

fn installation_around(program: &Path) -> Option<PathBuf> {
    program.ancestors().nth(2).filter(|prefix| is_installation(prefix)).map(Path::to_owned)
}

/// Whether `prefix` is a virtual environment, or the home of Python, Node, Go, Java, Rust or conda packages.
fn is_installation(prefix: &Path) -> bool {
    let marks =
        ["pyvenv.cfg", "conda-meta", "include/node", "pkg/tool", "lib/modules", "lib/rustlib"];
    let libraries = || fs::read_dir(prefix.join("lib")).into_iter().flatten().flatten();
    let is_for_python =
        |library: &fs::DirEntry| library.file_name().as_encoded_bytes().starts_with(b"py");
    prefix.parent().is_some()
        && (marks.iter().any(|mark| prefix.join(mark).exists())
            || libraries()
                .filter(is_for_python)
                .any(|library| library.path().join("os.py").is_file()))
}
