//! Which of the host's folders a tool needs, so that the sandbox shows those and nothing around them.

use crate::host::Host;
use crate::links::{interpreter_of, link_chain};
use crate::toolchain::Toolchains;
use std::path::{Path, PathBuf};

/// For the tools in `folder`, which is on the PATH.
pub(crate) fn needed_for_folder(folder: &Path, toolchains: Toolchains) -> Vec<PathBuf> {
    let mut needed = vec![folder.to_owned()];
    let Some(parent) = folder.parent() else { return needed };
    if folder.ends_with("shims") {
        // The root of pyenv, asdf and their like.
        needed.push(parent.to_owned());
    } else if toolchains.is_installation(parent) {
        needed.push(parent.to_owned());
        needed.extend(
            toolchains.iter().flat_map(|it| (it.needed_by_installation)(folder, toolchains)),
        );
    }
    needed
}

/// For one tool on the PATH, which may be a link or a script.
pub(crate) fn needed_for_tool(tool: &Path, toolchains: Toolchains) -> Vec<PathBuf> {
    let programs = [Some(tool.to_owned()), interpreter_of(tool)];
    let hops: Vec<PathBuf> =
        programs.iter().flatten().flat_map(|program| link_chain(program)).collect();
    let installed = |hop: &PathBuf| {
        let prefix = toolchains.installation_around(hop)?;
        Some(needed_for_folder(&prefix.join("bin"), toolchains))
    };
    hops.iter().flat_map(|hop| installed(hop).unwrap_or_else(|| vec![hop.clone()])).collect()
}

pub(crate) fn is_safe_to_show(path: &Path, host: &Host, workspace: &Path) -> bool {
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
