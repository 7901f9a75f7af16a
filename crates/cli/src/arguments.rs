//! The arguments that several commands share.

use crate::exit::{Failure, Outcome};
use clap::Args;
use gate_api::v1;
use gate_contract::Size;
use gate_sandbox::{Confinement, Isolation};
use gate_server::typed;
use gate_snapshot::TreeLimits;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::SystemTime;

#[derive(Args)]
pub struct Author {
    /// Who decided this, for the record
    #[arg(long, env = "USER", default_value = "", hide_env_values = true, value_name = "NAME")]
    pub by: String,
}

#[derive(Args)]
pub struct SelectionArguments {
    /// Only verdicts from this time on: how long ago, as in 7d, or a date or a time in UTC
    #[arg(long, value_name = "TIME", value_parser = typed::parse_time)]
    since: Option<SystemTime>,
    /// Only verdicts before this time
    #[arg(long, value_name = "TIME", value_parser = typed::parse_time)]
    until: Option<SystemTime>,
    /// Only tasks with this label, such as agent=claude. May be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    label: Vec<String>,
}

impl SelectionArguments {
    pub fn wire(&self) -> Outcome<v1::Selection> {
        Ok(v1::Selection {
            since: self.since.map(Into::into),
            until: self.until.map(Into::into),
            labels: labels(&self.label)?,
        })
    }
}

pub fn labels(given: &[String]) -> Outcome<BTreeMap<String, String>> {
    typed::parse_labels(given.iter().map(String::as_str)).map_err(Failure::usage)
}

/// What every program that runs checks is told of the machine.
#[derive(Args)]
pub struct MachineArguments {
    /// `namespace`, or the weaker `process` where there are no user namespaces
    #[arg(long, env = "GATE_ISOLATION", default_value = "namespace", value_name = "KIND")]
    isolation: Isolation,
    /// A cgroup beneath which each command gets its own. For cgroups v1, give the memory and the pids one
    #[arg(long, env = "GATE_CGROUP", value_delimiter = ':', value_name = "DIR")]
    cgroup: Vec<PathBuf>,
    /// The most files that a workspace may have, dependency folders aside
    #[arg(long, env = "GATE_MAX_FILES", default_value_t = TreeLimits::default().files, value_name = "COUNT")]
    max_files: u64,
    /// The most that those files may hold
    #[arg(long, env = "GATE_MAX_BYTES", default_value = "8GiB", value_name = "SIZE", value_parser = parse_size)]
    max_bytes: u64,
}

impl MachineArguments {
    pub fn confinement(&self) -> Confinement {
        Confinement { isolation: self.isolation, cgroups: self.cgroup.clone() }
    }

    pub fn tree_limits(&self) -> TreeLimits {
        TreeLimits { files: self.max_files, bytes: self.max_bytes }
    }
}

pub fn parse_size(text: &str) -> Result<u64, String> {
    Size::try_from(text.to_owned()).map(|size| size.0)
}
