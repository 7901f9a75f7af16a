//! What the services and the integration command must satisfy.

use super::{is_variable_name, validate_command};
use crate::error::Problem;
use crate::{Integration, port_variable};
use std::collections::BTreeMap;

const MAX_SERVICES: usize = 32;

pub(super) fn validate_integration(integration: &Integration) -> Result<(), Problem> {
    validate_command(&integration.command, &["integration", "command"])?;
    if integration.services.len() > MAX_SERVICES {
        let problem = Problem::new(
            format!("more than {MAX_SERVICES} services"),
            "Start only those that are used.",
        );
        return Err(problem.at(["integration", "services"]));
    }
    let mut variables = BTreeMap::new();
    for (name, service) in &integration.services {
        let keys = ["integration", "services", name];
        let variable = port_variable(name);
        if name.is_empty() || !is_variable_name(&variable) {
            let help = "Its port goes into an environment variable, so use only letters, digits, `-` and `_`.";
            return Err(Problem::new(format!("a service can't be called `{name}`"), help).at(keys));
        }
        if let Some(other) = variables.insert(variable.clone(), name) {
            let message = format!("the services `{other}` and `{name}` would both use {variable}");
            return Err(Problem::new(message, "Rename one of them.").at(keys));
        }
        validate_command(&service.command, &["integration", "services", name, "command"])?;
        let is_http_path =
            |path: &str| path.starts_with('/') && path.chars().all(|c| c.is_ascii_graphic());
        if service.ready.as_deref().is_some_and(|path| !is_http_path(path)) {
            let help =
                "Write only the path, such as \"/health\". The gate knows the host and the port.";
            return Err(Problem::new("`ready` must be an HTTP path", help)
                .at(keys.into_iter().chain(["ready"])));
        }
    }
    Ok(())
}
