//! Starts, watches and ends the services of one run. Each has a sandbox of its own, and shares only the network.

use crate::ends::{EVIDENCE_LINES, describe_end};
use crate::executor::Executor;
use crate::observer::Progress;
use crate::presets;
use crate::readiness::{ANSWER_TO_AN_EARLY_PROBE, Readiness, probe};
use crate::service_network::ServiceNetwork;
use crate::tree_view::TreeView;
use gate_contract::{Layer, Timeout, port_variable, url_variable};
use gate_sandbox::{End, Finished, Job, Running, SandboxError};
use gate_verdict::{Checked, Code, GateError, Rejection, Stop};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

pub struct Services<'a> {
    executor: &'a Executor<'a>,
    network: &'a ServiceNetwork<'a>,
    layer: Layer,
    /// How long they may take to get ready.
    limit: Timeout,
    running: BTreeMap<&'a str, Running>,
    /// The service that did not get ready, with what its port last answered.
    unready: Option<(&'a str, Option<String>)>,
}

/// Services that have ended, or were stopped.
pub struct StoppedServices<'a> {
    services: Services<'a>,
    ended: Vec<(&'a str, Finished)>,
}

impl<'a> Services<'a> {
    /// Returns once all are ready, or one has failed to get so. Commands among them run on `tree_view`.
    pub fn start(
        executor: &'a Executor<'a>,
        network: &'a ServiceNetwork<'a>,
        tree_view: &TreeView,
        layer: Layer,
        limit: Timeout,
    ) -> Checked<Self> {
        let mut services =
            Self { executor, network, layer, limit, running: BTreeMap::new(), unready: None };
        // All are planned first, so that a build doesn't take from their time.
        let mut waiting = Vec::new();
        for &name in network.services.keys() {
            waiting.push((name, services.job(name, tree_view)?));
        }
        let deadline = Instant::now() + limit.duration();
        while !waiting.is_empty() {
            let names: Vec<&str> = waiting.iter().map(|(name, _)| *name).collect();
            let (mut later, mut now): (Vec<_>, Vec<_>) = waiting
                .into_iter()
                .partition(|(name, _)| names.iter().any(|other| services.needs(name, other)));
            if now.is_empty() {
                std::mem::swap(&mut later, &mut now);
            }
            for (name, job) in &now {
                services.running.insert(name, executor.sandbox()?.start(job)?);
            }
            for (name, _) in now {
                services.await_ready(name, deadline)?;
                if !services.are_ready() {
                    return Ok(services);
                }
            }
            waiting = later;
        }
        Ok(services)
    }

    pub fn are_ready(&self) -> bool {
        self.unready.is_none()
    }

    fn job(&self, name: &str, tree_view: &TreeView) -> Checked<Job<'a>> {
        let (executor, service) = (self.executor, self.network.services[name]);
        let mut job = match service.preset {
            Some(preset) => presets::job(executor, preset, service, self.network.port(name))?,
            None => executor.job_beside_services(
                self.layer,
                &*executor.prepared(tree_view)?,
                &service.command,
            ),
        };
        self.network.connect(&mut job);
        Ok(job)
    }

    /// A command waits for every preset, and for each service whose variable it names.
    fn needs(&self, name: &str, other: &str) -> bool {
        let services = &self.network.services;
        if name == other || services[name].preset.is_some() {
            return false;
        }
        let variables = [port_variable(other), url_variable(other)];
        let mut words =
            services[name].command.split(|c: char| !(c.is_ascii_alphanumeric() || c == '_'));
        services[other].preset.is_some() || words.any(|word| variables.iter().any(|it| it == word))
    }

    fn await_ready(&mut self, name: &'a str, deadline: Instant) -> Result<(), GateError> {
        let step = format!("waiting for the service `{name}`");
        self.executor.observer().progress(Progress::Step(self.layer, step));
        let (service, port) = (self.network.services[name], self.network.port(name));
        let (mut pause, mut last_answer) = (FIRST_PAUSE, None);
        loop {
            match probe(self.network.network(), port, service, deadline)? {
                Readiness::Ready => return Ok(()),
                Readiness::Answered(answer) => last_answer = Some(answer),
                Readiness::Silent => last_answer = last_answer.or(Some("nothing".to_owned())),
                Readiness::Closed => {}
            }
            if self.executor.cancel().is_cancelled() {
                return Err(SandboxError::Cancelled.into());
            }
            if Instant::now() >= deadline
                || self.running.values_mut().any(|running| running.has_ended_within(Duration::ZERO))
            {
                self.unready = Some((name, last_answer));
                return Ok(());
            }
            std::thread::sleep(pause);
            pause = LONGEST_PAUSE.min(pause + pause / 4);
        }
    }

    /// Runs `job` to its end, and meanwhile holds the services to their limits.
    pub fn run(
        &mut self,
        log: Option<&str>,
        job: &Job<'_>,
        limit: Timeout,
    ) -> Result<Finished, GateError> {
        self.executor.run_while(log, job, limit, || {
            for running in self.running.values_mut() {
                running.has_ended_within(Duration::ZERO);
            }
        })
    }

    pub fn stop(mut self) -> Result<StoppedServices<'a>, GateError> {
        let mut ended = Vec::new();
        // Presets go last, so that no service ends for want of its database.
        let (presets, commands): (Vec<_>, Vec<_>) = std::mem::take(&mut self.running)
            .into_iter()
            .partition(|(name, _)| self.network.services[name].preset.is_some());
        for (name, running) in commands.into_iter().chain(presets) {
            ended.push((name, running.stop()?));
        }
        Ok(StoppedServices { services: self, ended })
    }
}

impl StoppedServices<'_> {
    /// Each one's output, with a title.
    pub fn outputs(&self) -> impl Iterator<Item = (String, &Finished)> {
        self.ended.iter().map(|(name, finished)| (format!("service {name}"), finished))
    }

    /// Stops the run if a service did not get ready, or crashed. `user` is what they were for, as in "the tests".
    pub fn check(&self, user: &str, output_of_user: Option<&Finished>) -> Checked {
        let result = self.ended.iter().try_for_each(|(name, it)| self.check_end(name, it, user));
        self.with_evidence(result.and_then(|()| self.check_readiness()), output_of_user)
    }

    /// Gives a rejection the last lines of `command` and of each service.
    pub fn with_evidence(&self, result: Checked, command: Option<&Finished>) -> Checked {
        let Err(Stop::Rejected(rejection)) = result else { return result };
        let command = command.map(|finished| ("command".to_owned(), finished));
        let sections = command.into_iter().chain(self.outputs()).map(|(title, finished)| {
            let lines = finished.output.last_lines(EVIDENCE_LINES);
            let lines = lines.lines().filter(|line| !line.ends_with(ANSWER_TO_AN_EARLY_PROBE));
            let lines = lines.collect::<Vec<_>>().join("\n");
            format!("--- {title} ---\n{}", if lines.is_empty() { "(no output)" } else { &lines })
        });
        Err(rejection.with_evidence(sections.collect::<Vec<_>>().join("\n")).into())
    }

    fn check_end(&self, name: &str, finished: &Finished, user: &str) -> Checked {
        let Services { executor, network, limit, .. } = self.services;
        let (service, were_used) = (network.services[name], self.services.are_ready());
        // Their user may have asked a service to shut down.
        if finished.end == End::Stopped || finished.end == End::Exited(0) && were_used {
            return Ok(());
        }
        let when = if were_used {
            format!("while {user} ran")
        } else {
            format!("before {user} could start")
        };
        let reason = format!("the service `{name}` {} {when}", describe_end(finished.end, limit));
        match service.preset {
            Some(_) if !were_used => return Err(presets::failure(reason, finished).into()),
            Some(_) => executor.check_limits(&format!("the service `{name}`"), finished)?,
            None => executor.check_command(&service.command, finished)?,
        }
        let advice = match finished.end {
            End::Exited(0) => "It must stay in the foreground and keep serving.".to_owned(),
            _ => format!("Fix the crash. Its last line was: {}", finished.output.last_lines(1)),
        };
        let advice = format!("{}.", advice.trim_end_matches('.'));
        let mut rejection = Rejection::new(Code::ServiceExited, reason, advice);
        if service.preset.is_none() {
            rejection = rejection.reproduced_by(network.by_hand(&service.command));
        }
        Err(rejection.into())
    }

    fn check_readiness(&self) -> Checked {
        let Services { network, limit, unready, .. } = &self.services;
        let Some((name, last_answer)) = unready else { return Ok(()) };
        let (service, variable) = (network.services[name], port_variable(name));
        let reason = format!("the service `{name}` was not ready within {limit}");
        if service.preset.is_some()
            && let Some((_, finished)) = self.ended.iter().find(|(ended, _)| ended == name)
        {
            return Err(presets::failure(reason, finished).into());
        }
        let path = service.ready.as_deref().unwrap_or_default();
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
        let rejection = Rejection::new(Code::ServiceNotReady, format!("{reason}: {seen}"), advice);
        Err(rejection.reproduced_by(network.by_hand(&service.command)).into())
    }
}
