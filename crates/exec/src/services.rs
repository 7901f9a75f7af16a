//! Starts, watches and ends the services. Each has a sandbox of its own, and shares only the network.

use crate::executor::Executor;
use crate::mounts::Mounts;
use crate::observer::Progress;
use crate::readiness::{Readiness, probe};
use crate::tree_view::TreeView;
use gate_contract::{Integration, Layer, port_variable};
use gate_sandbox::{Finished, Job, Network, Port, Running, SandboxError};
use gate_verdict::{Checked, Code, GateError, Rejection};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

pub struct Services<'a> {
    executor: &'a Executor<'a>,
    integration: &'a Integration,
    network: Network<'a>,
    ports: BTreeMap<&'a str, Port>,
    running: BTreeMap<&'a str, Running>,
}

impl<'a> Services<'a> {
    pub fn new(
        executor: &'a Executor<'a>,
        integration: &'a Integration,
        network: Network<'a>,
    ) -> Result<Self, GateError> {
        let ports = integration
            .services
            .keys()
            .map(String::as_str)
            .zip(network.lease_ports(integration.services.len())?);
        Ok(Self {
            executor,
            integration,
            network,
            ports: ports.collect(),
            running: BTreeMap::new(),
        })
    }

    /// A job on the services' network that knows their ports.
    pub fn job(&self, mounts: &Mounts, command: &str) -> Job<'a> {
        let mut job = self.executor.shell_as_installed(mounts, command);
        job.network = self.network;
        job.environment.extend(
            self.ports
                .iter()
                .map(|(name, port)| (port_variable(name).into(), port.number.to_string().into())),
        );
        for (name, value) in self.executor.toolchains.all(|it| it.service_variables) {
            job.environment.entry(name.into()).or_insert(value.into());
        }
        job
    }

    /// Returns once all are ready. A service whose command names another's port starts after that one is ready.
    pub fn start(&mut self) -> Checked {
        let (executor, services) = (self.executor, &self.integration.services);
        let mut waiting: Vec<&str> = services.keys().map(String::as_str).collect();
        if waiting.is_empty() {
            return Ok(());
        }
        let mounts = executor.prepared(&TreeView::delivery())?;
        let deadline = Instant::now() + self.integration.time_limit().duration();
        while !waiting.is_empty() {
            let needs_another = |name: &&str| {
                waiting
                    .iter()
                    .any(|other| other != name && names_port(&services[*name].command, other))
            };
            let (later, now): (Vec<&str>, Vec<&str>) =
                waiting.iter().copied().partition(needs_another);
            let (later, now) = if now.is_empty() { (now, later) } else { (later, now) };
            for &name in &now {
                let running =
                    executor.sandbox()?.start(&self.job(&mounts, &services[name].command))?;
                self.running.insert(name, running);
            }
            now.iter().try_for_each(|name| self.await_ready(name, deadline))?;
            waiting = later;
        }
        Ok(())
    }

    fn await_ready(&mut self, name: &str, deadline: Instant) -> Checked {
        self.executor
            .observer()
            .progress(Progress::Step(Layer::L4, format!("waiting for the service `{name}`")));
        let service = &self.integration.services[name];
        let (mut pause, mut last_answer) = (FIRST_PAUSE, None);
        loop {
            match probe(self.network, self.ports[name].number, service.ready.as_deref(), deadline)?
            {
                Readiness::Ready => return Ok(()),
                Readiness::Answered(answer) => last_answer = Some(answer),
                Readiness::Silent => last_answer = last_answer.or(Some("nothing".to_owned())),
                Readiness::Closed => {}
            }
            if self.executor.cancel().is_cancelled() {
                return Err(SandboxError::Cancelled.into());
            }
            // A service that has ended is reported by whoever collects it.
            if Instant::now() >= deadline
                || self.running.values_mut().any(|running| running.has_ended_within(Duration::ZERO))
            {
                break;
            }
            std::thread::sleep(pause);
            pause = LONGEST_PAUSE.min(pause + pause / 4);
        }
        let (variable, path) = (port_variable(name), service.ready.as_deref().unwrap_or_default());
        let (seen, advice) = match last_answer {
            Some(answer) => (
                format!("GET {path} answers {answer}"),
                format!("Make GET {path} answer with a status from 200 to 399."),
            ),
            None => (
                "nothing listens on its port".to_owned(),
                format!("Listen on localhost, at the port in ${variable}, not at a fixed one."),
            ),
        };
        let reason = format!(
            "the service `{name}` was not ready within {}: {seen}",
            self.integration.time_limit()
        );
        let command = with_ports_by_hand(self.integration, &service.command);
        Err(Rejection::new(Code::ServiceNotReady, reason, advice).reproduced_by(command).into())
    }

    /// Holds the services to their memory limit.
    pub fn watch(&mut self) {
        for running in self.running.values_mut() {
            running.has_ended_within(Duration::ZERO);
        }
    }

    pub fn stop(self) -> Result<Vec<(&'a str, Finished)>, GateError> {
        let stop = |(name, running): (&'a str, Running)| {
            let finished = running.stop()?;
            self.executor.log(&format!("service {name}"), &finished);
            Ok((name, finished))
        };
        self.running.into_iter().map(stop).collect()
    }
}

fn names_port(command: &str, service: &str) -> bool {
    command
        .split(|c: char| !(c.is_ascii_alphanumeric() || c == '_'))
        .any(|word| word == port_variable(service))
}

/// `line` with the ports set, to be pasted into a shell.
pub fn with_ports_by_hand(integration: &Integration, line: &str) -> String {
    let ports = integration
        .services
        .keys()
        .zip(8000..)
        .map(|(name, port)| format!("export {}={port}; ", port_variable(name)));
    ports.chain([line.to_owned()]).collect()
}
