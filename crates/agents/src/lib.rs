//! Hooks, which put the gate between a coding agent and the end of its turn. Whoever calls them does the printing.

mod agent;
mod answer;
mod background;
mod drift;
mod files;
mod install;
mod presenter;
mod settings;
mod turn;
mod watch;
mod workspace;

pub use agent::Agent;
pub use answer::{Answer, answer};
pub use install::{Installed, Uninstalled, install, uninstall};
pub use presenter::Presenter;
