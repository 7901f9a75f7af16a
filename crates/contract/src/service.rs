//! A server that tests or the integration command use, and the variables that say where it is.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Service {
    /// A server that the gate starts by itself, empty, from the installed programs: "postgres" or "redis".
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preset: Option<Preset>,
    /// Without a preset: the shell command that serves in the foreground, such as "python -m app --port $PORT_API".
    #[serde(skip_serializing_if = "String::is_empty")]
    pub command: String,
    /// An HTTP path that answers once the service is ready, such as "/health". By default an open port is enough.
    pub ready: Option<String>,
    /// A whole number from 1024 to 65535, for a project that expects a certain port. By default a preset's usual one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
    /// For the preset "postgres": a superuser to create, such as "app". Any password is accepted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// For the preset "postgres": a database to create, such as "app_test". By default one with the user's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub database: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Preset {
    Postgres,
    Redis,
}

impl Service {
    /// Whether it would meet the machine's own servers, were it on the host's network.
    pub fn needs_a_private_network(&self) -> bool {
        self.preset.is_some() || self.port.is_some()
    }
}

impl Preset {
    pub fn usual_port(self) -> u16 {
        match self {
            Self::Postgres => 5432,
            Self::Redis => 6379,
        }
    }
}

/// The server's own name.
impl fmt::Display for Preset {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Postgres => "PostgreSQL",
            Self::Redis => "Redis",
        })
    }
}

/// The environment variable that holds the port of the service called `name`.
pub fn port_variable(name: &str) -> String {
    format!("PORT_{}", in_capitals(name))
}

/// The one that holds its URL.
pub fn url_variable(name: &str) -> String {
    format!("{}_URL", in_capitals(name))
}

fn in_capitals(name: &str) -> String {
    name.to_ascii_uppercase().replace('-', "_")
}

/// `text` with each `${NAME}` replaced, and `${` for each `$${`. The error is the first name that has no value.
pub fn expand_variables(
    text: &str,
    value_of: impl Fn(&str) -> Option<String>,
) -> Result<String, String> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("${") {
        expanded += before;
        if before.ends_with('$') {
            expanded.push('{');
            rest = after;
            continue;
        }
        let (name, after) = after.split_once('}').ok_or(after)?;
        expanded += &value_of(name).ok_or(name)?;
        rest = after;
    }
    Ok(expanded + rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_names_in_braces_are_replaced() {
        let expand = |text| expand_variables(text, |name| (name == "A").then(|| "${B}".to_owned()));
        assert_eq!(expand("$A ${A}/$${A} $$ {A}").unwrap(), "$A ${B}/${A} $$ {A}");
        assert_eq!(expand("${A}${B}"), Err("B".to_owned()));
        assert_eq!(expand("${A"), Err("A".to_owned()));
    }
}
