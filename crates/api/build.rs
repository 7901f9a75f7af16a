//! Compiles the proto with protox, so that no protoc is needed.

use prost::Message;
use std::path::PathBuf;

/// Enum and time fields, with the function in `json.rs` that spells each.
const SPELLED: &[(&str, &str)] = &[
    ("Task.state", "state"),
    ("Task.create_time", "time"),
    ("Task.update_time", "time"),
    ("Verdict.gate_status", "status"),
    ("Verdict.state", "state"),
    ("Verdict.failed_layer", "layer"),
    ("Verdict.passed_layers", "layers"),
    ("Finding.layer", "layer"),
    ("Finding.severity", "severity"),
    ("LayerResult.layer", "layer"),
    ("LayerResult.status", "status"),
    ("SuiteResult.status", "status"),
    ("Step.layer", "layer"),
    ("Decision.time", "time"),
    ("Audit.result", "audit"),
    ("Audit.time", "time"),
    ("Selection.since", "time"),
    ("Selection.until", "time"),
    ("LayerStats.layer", "layer"),
    ("Period.start", "time"),
    ("FailingChecker.layer", "layer"),
    ("WatchTasksResponse.state", "state"),
    ("WatchTasksResponse.time", "time"),
];
/// Fields that are left out of the JSON when they are not set.
const OPTIONAL: &[&str] = &[
    "Verdict.task_id",
    "Verdict.state",
    "Verdict.worker",
    "LayerResult.suites",
    "BaselineRun.suites",
    "WatchTasksResponse.sequence",
    "WatchTasksResponse.verdict",
    "WatchTasksResponse.step",
    "WatchTasksResponse.layer",
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=../../proto");
    let descriptors = protox::compile(["gate/v1/gate.proto"], ["../../proto"])?;
    std::fs::write(
        PathBuf::from(std::env::var("OUT_DIR")?).join("descriptors.bin"),
        descriptors.encode_to_vec(),
    )?;
    let mut builder = tonic_prost_build::configure()
        .btree_map(".")
        .message_attribute(".gate.v1", "#[derive(serde::Serialize)]");
    builder = builder.enum_attribute(".gate.v1.TreeEntry.content", "#[derive(serde::Serialize)]");
    for (field, function) in SPELLED {
        builder = builder.field_attribute(
            format!(".gate.v1.{field}"),
            format!("#[serde(serialize_with = \"crate::json::{function}\")]"),
        );
    }
    for field in OPTIONAL {
        builder = builder.field_attribute(
            format!(".gate.v1.{field}"),
            "#[serde(skip_serializing_if = \"crate::json::is_unset\")]",
        );
    }
    Ok(builder.compile_fds(descriptors)?)
}
