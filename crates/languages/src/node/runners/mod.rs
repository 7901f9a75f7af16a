//! `node --test`, jest, vitest and mocha. Each has a reporter of the gate's own, and all send the same events.

mod events;
pub(super) mod files;
mod in_source;
mod jest;
mod launch;
mod mocha;
mod node;
mod vitest;

pub(crate) use files::steering_of_any_runner;
pub(crate) use jest::Jest;
pub(crate) use mocha::Mocha;
pub(crate) use node::Node;
pub(crate) use vitest::Vitest;
