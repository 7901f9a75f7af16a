//! What each stage does. A step changes the checkpoint only in ways that it can be repeated from.

mod coding;
mod deploy;
mod planning;
mod review;
