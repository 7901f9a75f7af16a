//! One run of a suite's tests, with what it needs around it: fresh services, and the suite's `before` command.

use crate::ends::{EVIDENCE_LINES, describe_end};
use crate::executor::{Executor, TestJob};
use crate::plan::Plan;
use crate::service_network::ServiceNetwork;
use crate::services::Services;
use gate_contract::{Layer, Tests, Timeout};
use gate_sandbox::{End, Finished};
use gate_verdict::{Checked, Code, GateError, Rejection, wording};

const LONGEST_START: Timeout = Timeout::from_secs(120);

impl Executor<'_> {
    /// Runs `plan` for the suite. What `before` writes to the workspace is there for the tests, and counts as theirs.
    /// `log` names the logs, if the run may leave any.
    pub fn run_tests(
        &self,
        plan: &Plan,
        tests: &TestJob<'_>,
        log: Option<&str>,
    ) -> Checked<Finished> {
        let suite = self.task_spec.suite.as_ref();
        let suite = suite.ok_or_else(|| GateError::internal("tests were run without a suite"))?;
        let limit = suite.time_limit();
        let network = ServiceNetwork::new(self, self.task_spec.contract.services_for(suite))?;
        let start_limit =
            if limit.duration() < LONGEST_START.duration() { limit } else { LONGEST_START };
        let mut services =
            Services::start(self, &network, tests.tree_view, Layer::L3, start_limit)?;

        let (mut before, mut finished) = (None, None);
        if services.are_ready()
            && let Some(line) = &suite.before
        {
            let job = self.job_for_tests(&Plan::shell(line), tests, |job| network.connect(job))?;
            let log = log.map(|name| format!("before {name}"));
            before = Some(services.run(log.as_deref(), &job, limit)?);
        }
        if services.are_ready() && before.as_ref().is_none_or(|it| it.end == End::Exited(0)) {
            let tests = TestJob { after: before.as_ref().or(tests.after), ..*tests };
            let job = self.job_for_tests(plan, &tests, |job| network.connect(job))?;
            let log = log.filter(|_| !plan.logs_through_its_report);
            finished = Some(services.run(log, &job, limit)?);
        }

        let stopped = services.stop()?;
        if let Some(name) = log {
            for (title, output) in stopped.outputs() {
                self.log(&format!("{title} for {name}"), output);
            }
        }
        stopped.check("the tests", finished.as_ref().or(before.as_ref()))?;
        if let Some(before) = &before {
            self.check_before(suite, before)?;
        }
        let mut finished = finished.ok_or_else(|| GateError::internal("the tests did not run"))?;
        for earlier in before.into_iter().flat_map(|before| before.writes) {
            let is_the_workspace = |at: &_| *at == self.task_spec.workspace;
            if is_the_workspace(&earlier.stack().at)
                && let Some(own) =
                    finished.writes.iter_mut().find(|it| is_the_workspace(&it.stack().at))
            {
                own.include(earlier);
            }
        }
        Ok(finished)
    }

    fn check_before(&self, suite: &Tests, finished: &Finished) -> Checked {
        let line = suite.before.as_deref().unwrap_or_default();
        self.check_command(line, finished)?;
        if finished.end == End::Exited(0) {
            return Ok(());
        }
        let reason = format!(
            "`{}`, which runs before the tests, {}",
            wording::first_line(line),
            describe_end(finished.end, suite.time_limit())
        );
        let advice = if suite.services.is_empty() {
            "Make it succeed on a clean copy of your work."
        } else {
            "Make it succeed on a clean copy of your work. Its services start empty, so it must work from nothing."
        };
        Err(Rejection::new(Code::BeforeFailed, reason, advice)
            .reproduced_by(suite.folder().command_from_the_top(line))
            .with_evidence(finished.output.last_lines(EVIDENCE_LINES))
            .into())
    }
}
