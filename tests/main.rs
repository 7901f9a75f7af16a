//! End to end, through the real binaries. `scripts/test` installs the tools that these need.

mod audit;
mod board;
mod caches;
mod check;
mod ci;
mod concurrency;
mod confinement;
mod copied_packages;
mod crashes;
mod docs;
mod escalation;
mod hooks;
mod init;
mod installed;
mod lifecycle;
mod limits;
mod other_clients;
mod pipeline;
mod real_projects;
mod released;
mod remote;
mod runner;
mod states;
mod stats;
mod storage;
mod support;
