//! What the gate reads from Java's source, without a JDK.

pub(super) mod outline;
pub(super) mod syntax;
mod tokens;
