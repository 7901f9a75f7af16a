//! One file for each command, or for a few that belong together, with its own arguments.

pub mod attest;
pub mod audit;
pub mod check;
pub mod completions;
pub mod decide;
pub mod dispatch;
pub mod doctor;
pub mod hook;
pub mod init;
pub mod overview;
pub mod pipeline;
pub mod submit;
pub mod tasks;
pub mod transfer;
pub mod workers;
