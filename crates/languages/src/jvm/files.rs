//! Which files and variables belong to Java and Kotlin.

use gate_snapshot::FileKinds;

pub(super) const FILES: FileKinds = FileKinds { code_endings: &["java", "kt"], ..FileKinds::NONE };

pub(super) const TOOL_VARIABLES: &[&str] = &["JAVA_HOME"];
