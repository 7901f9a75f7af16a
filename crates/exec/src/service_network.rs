//! The network that one run shares with its services, their ports on it, and the variables that tell of them.

use crate::executor::Executor;
use crate::presets;
use gate_contract::{Contract, Preset, ServiceSet, port_variable, url_variable};
use gate_sandbox::{Job, Loopback, Network, Port};
use gate_verdict::{Code, GateError};
use std::collections::BTreeMap;

/// Where a person is told to serve, who runs a service by hand.
const FIRST_PORT_BY_HAND: u16 = 8000;

pub struct ServiceNetwork<'a> {
    pub(crate) services: ServiceSet<'a>,
    contract: &'a Contract,
    /// `None` on the host's network, and where there is no service.
    loopback: Option<Loopback>,
    ports: BTreeMap<&'a str, u16>,
    _leases: Vec<Port>,
}

impl<'a> ServiceNetwork<'a> {
    pub fn new(executor: &Executor<'a>, services: ServiceSet<'a>) -> Result<Self, GateError> {
        let contract = &executor.task_spec.contract;
        let mut loopback = None;
        if !services.is_empty() && !contract.sandbox.network {
            loopback = Loopback::new(executor.sandbox()?)?;
        }
        if loopback.is_none()
            && let Some((name, _)) = services.iter().find(|(_, it)| it.needs_a_private_network())
        {
            let reason = format!(
                "the service `{name}` needs a private network, and process isolation has none: \
                 code with a fixed port would reach this machine's own server"
            );
            let fix = "Judge this contract under the default isolation. `gate doctor` says what that needs.";
            return Err(GateError::new(Code::SandboxUnavailable, reason, fix));
        }
        let mut ports = fixed_ports(&services);
        let taken: Vec<u16> = ports.values().copied().collect();
        let others: Vec<&str> =
            services.keys().copied().filter(|name| !ports.contains_key(name)).collect();
        let network = loopback.as_ref().map_or(Network::Host, Network::Shared);
        let leases = network.lease_ports(others.len(), &taken)?;
        ports.extend(others.into_iter().zip(leases.iter().map(|port| port.number)));
        Ok(Self { services, contract, loopback, ports, _leases: leases })
    }

    pub(crate) fn network(&self) -> Network<'_> {
        self.loopback.as_ref().map_or(Network::Host, Network::Shared)
    }

    pub(crate) fn port(&self, name: &str) -> u16 {
        self.ports[name]
    }

    /// Puts `job` on this network, and tells it where the services are.
    pub fn connect<'n>(&'n self, job: &mut Job<'n>) {
        if let Some(loopback) = &self.loopback {
            job.network = Network::Shared(loopback);
        }
        let variables = self.variables(&self.ports).into_iter();
        job.environment.extend(variables.map(|(name, value)| (name.into(), value.into())));
        // These are only the defaults of PostgreSQL's clients, so the project's own values stand.
        let mut databases =
            self.services.iter().filter(|(_, it)| it.preset == Some(Preset::Postgres));
        if let Some((name, service)) = databases.next() {
            let ((user, database), port) = (presets::login(service), self.port(name).to_string());
            let defaults = [
                ("PGHOST", "localhost"),
                ("PGPORT", &port),
                ("PGUSER", user),
                ("PGDATABASE", database),
            ];
            for (variable, value) in defaults {
                job.environment.entry(variable.into()).or_insert(value.into());
            }
        }
    }

    /// `line` with the ports set, to be pasted into a shell. A preset's URL is left out, since by hand it would name the
    /// machine's own database.
    pub fn by_hand(&self, line: &str) -> String {
        let commands = self.services.iter().filter(|(_, service)| service.preset.is_none());
        let ports = commands.zip(FIRST_PORT_BY_HAND..);
        let ports = ports.map(|((name, service), port)| (*name, service.port.unwrap_or(port)));
        let variables = self.variables(&ports.collect()).into_iter();
        let exports = variables.map(|(name, value)| format!("export {name}={value}; "));
        exports.chain([line.to_owned()]).collect()
    }

    fn variables(&self, ports: &BTreeMap<&str, u16>) -> Vec<(String, String)> {
        let mut variables = Vec::new();
        for (&name, &port) in ports {
            let service = self.services[name];
            variables.push((port_variable(name), port.to_string()));
            if self.contract.has_url(name, service) {
                variables.push((url_variable(name), presets::url(service, port)));
            }
        }
        variables
    }
}

/// Those that the contract gives, and the usual one for the first preset of each kind.
fn fixed_ports<'a>(services: &ServiceSet<'a>) -> BTreeMap<&'a str, u16> {
    let mut ports: BTreeMap<&str, u16> =
        services.iter().filter_map(|(name, service)| Some((*name, service.port?))).collect();
    for (name, service) in services {
        if let Some(usual) = service.preset.map(Preset::usual_port)
            && !ports.values().any(|port| *port == usual)
        {
            ports.entry(name).or_insert(usual);
        }
    }
    ports
}
