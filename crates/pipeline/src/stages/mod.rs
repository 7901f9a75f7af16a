//! What each stage does. A step changes the checkpoint only in ways that it can be repeated from.

pub(crate) mod coding;
pub(crate) mod deploy;
pub(crate) mod planning;
pub(crate) mod review;
mod work_turn;
