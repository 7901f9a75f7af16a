//! How a program talks to the daemon. It prints nothing, so the command line, the hooks and the pipeline can share it.

pub mod address;
pub mod connection;
pub mod contract_file;
pub mod credentials;
pub mod dispatch;
mod error;
mod launch;
pub mod paths;
pub mod submit;
pub mod tasks;
pub mod upload;

pub use error::{ClientError, ClientResult};
