//! What several languages have in common.

pub(crate) mod braces;
pub(crate) mod channel;
pub(crate) mod failure_text;
pub(crate) mod folders;
pub(crate) mod junit_xml;
pub(crate) mod sections;
pub(crate) mod statements;
pub(crate) mod task_files;
