//! What the services, their users and the integration command must satisfy.

use super::{is_variable_name, validate_command};
use crate::error::Problem;
use crate::model::{Contract, Integration, Tests};
use crate::{Preset, Service, ServiceSet, expand_variables, port_variable, url_variable};
use std::collections::BTreeMap;

const MAX_SERVICES: usize = 32;
/// A lower one takes a privilege that no command has.
const LOWEST_PORT: u16 = 1024;
/// PostgreSQL would cut a longer one short.
const LONGEST_DATABASE_NAME: usize = 63;

pub(super) fn validate_services(contract: &Contract) -> Result<(), Problem> {
    let mut tables = vec![(vec!["services"], &contract.services)];
    if let Some(Integration { command, services, .. }) = &contract.integration {
        validate_command(command, &["integration", "command"])?;
        tables.push((vec!["integration", "services"], services));
    }
    let mut variables = BTreeMap::new();
    for (table, services) in tables {
        if variables.len() + services.len() > MAX_SERVICES {
            let help = "Start only those that are used.";
            return Err(Problem::new(format!("more than {MAX_SERVICES} services"), help).at(table));
        }
        for (name, service) in services {
            let keys = [&table[..], &[name]].concat();
            validate_name(name, contract.has_url(name, service)).map_err(|it| it.at(&keys))?;
            let variable = port_variable(name);
            if let Some(other) = variables.insert(variable.clone(), name) {
                let message =
                    format!("the services `{other}` and `{name}` would both use {variable}");
                return Err(Problem::new(message, "Rename one of them.").at(keys));
            }
            validate_service(service, &keys)?;
            if contract.sandbox.network && service.needs_a_private_network() {
                let message = format!("the service `{name}` can't go with `sandbox.network`");
                let help = "On the host's network, code with a fixed port would reach the machine's own server, \
                            and change its data. Remove `network = true`.";
                return Err(Problem::new(message, help).at(keys));
            }
        }
    }
    if contract.integration.is_some() {
        validate_ports(&contract.all_services()).map_err(|it| it.at(["integration"]))?;
    }
    for (index, suite) in contract.tests.iter().enumerate() {
        let (table, services) = (["tests", &index.to_string()], contract.services_for(suite));
        validate_ports(&services).map_err(|it| it.at([&table[..], &["services"]].concat()))?;
        validate_references(suite, &services, &table)?;
    }
    Ok(())
}

fn validate_name(name: &str, has_url: bool) -> Result<(), Problem> {
    let variable = if has_url { url_variable(name) } else { port_variable(name) };
    if name.is_empty() || !is_variable_name(&variable) {
        let help = "It becomes part of an environment variable's name, so use only letters, digits, `-` and `_`, \
                    and begin with a letter.";
        return Err(Problem::new(format!("a service can't be called `{name}`"), help));
    }
    Ok(())
}

fn validate_service(service: &Service, keys: &[&str]) -> Result<(), Problem> {
    let at = |key: &'static str| [keys, &[key]].concat();
    if service.preset.is_some() {
        let own = [("command", !service.command.is_empty()), ("ready", service.ready.is_some())];
        if let Some((key, _)) = own.into_iter().find(|(_, is_set)| *is_set) {
            let help =
                "The gate starts a preset, and knows when it is ready. Remove one of the two.";
            return Err(Problem::new(format!("`{key}` can't go with `preset`"), help).at(at(key)));
        }
    } else if service.command.is_empty() {
        let help = "Add preset = \"postgres\", preset = \"redis\", or the command that serves.";
        return Err(Problem::new("a service needs a `command` or a `preset`", help).at(keys));
    } else {
        validate_command(&service.command, &at("command"))?;
    }
    let is_http_path =
        |path: &str| path.starts_with('/') && path.chars().all(|c| c.is_ascii_graphic());
    if service.ready.as_deref().is_some_and(|path| !is_http_path(path)) {
        let help =
            "Write only the path, such as \"/health\". The gate knows the host and the port.";
        return Err(Problem::new("`ready` must be an HTTP path", help).at(at("ready")));
    }
    if service.port.is_some_and(|port| port < LOWEST_PORT) {
        let message = format!("`port` must be {LOWEST_PORT} or more");
        return Err(Problem::new(message, "No service runs with privileges.").at(at("port")));
    }
    for (key, name) in [("user", &service.user), ("database", &service.database)] {
        let Some(name) = name else { continue };
        if service.preset != Some(Preset::Postgres) {
            let message = format!("`{key}` is only for the preset \"postgres\"");
            return Err(Problem::new(message, "Remove it.").at(at(key)));
        }
        // These need no escape in a URL, or between double quotes in SQL.
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
        if !(1..=LONGEST_DATABASE_NAME).contains(&name.len()) || !name.chars().all(is_plain) {
            let help =
                format!("Use up to {LONGEST_DATABASE_NAME} letters, digits and any of `_-.`.");
            return Err(Problem::new(format!("a {key} can't have this name"), help).at(at(key)));
        }
    }
    Ok(())
}

fn validate_ports(services: &ServiceSet<'_>) -> Result<(), Problem> {
    let mut users = BTreeMap::new();
    for (name, service) in services {
        if let Some(port) = service.port
            && let Some(other) = users.insert(port, name)
        {
            let message = format!("the services `{other}` and `{name}` both have the port {port}");
            return Err(Problem::new(message, "They run together, so give one of them another."));
        }
    }
    Ok(())
}

/// Each `${NAME}` in the suite's `env`.
fn validate_references(
    suite: &Tests,
    services: &ServiceSet<'_>,
    table: &[&str],
) -> Result<(), Problem> {
    let known: Vec<String> =
        services.keys().flat_map(|name| [url_variable(name), port_variable(name)]).collect();
    for (variable, value) in &suite.env {
        let value_of = |name: &str| known.iter().find(|it| *it == name).cloned();
        let Err(unknown) = expand_variables(value, value_of) else { continue };
        let choices = if known.is_empty() {
            "Name the service in the suite's `services`".to_owned()
        } else {
            format!("Its services give {}", known.join(", "))
        };
        let message = format!("no service of this suite gives `${{{unknown}}}`");
        let problem = Problem::new(message, format!("{choices}. For a plain `${{`, write `$${{`."));
        return Err(problem.at([table, &["env", variable]].concat()));
    }
    Ok(())
}
