//! Programs that packages fetch when they are installed, and keep in the home folder.

use gate_exec::Host;
use std::path::PathBuf;

/// In `~/.cache`. Not the whole of that, where other tools keep tokens. The browsers serve other languages too.
const FOLDERS: &[&str] = &[
    "Cypress",
    "mongodb-binaries",
    "ms-playwright",
    "node-gyp",
    "node/corepack",
    "prisma",
    "puppeteer",
    "selenium",
];

pub(super) fn shown(host: &Host) -> Vec<PathBuf> {
    FOLDERS.iter().map(|folder| host.home().join(".cache").join(folder)).collect()
}
