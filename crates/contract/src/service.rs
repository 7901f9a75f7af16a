//! A server that tests or the integration command use.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Service {
    /// The shell command that serves in the foreground, such as "python -m app --port $PORT_API".
    pub command: String,
    /// An HTTP path that answers once the service is ready, such as "/health". By default an open port is enough.
    pub ready: Option<String>,
}

/// The environment variable that holds the port of the service called `name`.
pub fn port_variable(name: &str) -> String {
    format!("PORT_{}", name.to_ascii_uppercase().replace('-', "_"))
}
