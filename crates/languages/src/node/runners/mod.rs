//! `node --test`, jest and vitest. Each has a reporter of the gate's own, and all three send the same events.

mod events;
pub(super) mod files;
mod in_source;
mod jest;
mod launch;
mod node;
mod vitest;

pub(crate) use jest::Jest;
pub(crate) use node::Node;
pub(crate) use vitest::Vitest;
