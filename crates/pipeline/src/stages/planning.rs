//! From the requirement to a contract with acceptance tests.

use crate::answers::{Analysis, Design};
use crate::checkpoint::Acceptance;
use crate::driver::Driver;
use crate::error::{Outcome, Trouble};
use crate::prompt::Role;
use crate::stage::Stage;
use gate_api::v1::{self, GateStatus, Wait};

impl Driver<'_> {
    pub(crate) fn begin(&mut self) -> Outcome {
        let base = self.repository.tip(&self.run.base_branch, self.run.settings.remote())?;
        let installed = [".venv", "venv", "node_modules"]
            .into_iter()
            .find(|name| self.repository.root.join(name).exists());
        if let Some(name) = installed.filter(|_| self.run.settings.setup.is_none()) {
            self.record(
                "warning",
                format!("the worktree has no {name}, as your checkout has. --setup names a command that installs it"),
            );
        }
        self.check_out(&base)?;
        (self.run.head, self.run.baseline, self.run.base) = (base.clone(), base.clone(), base);
        self.run.owns_branch = true;
        self.go(Stage::Analysis)
    }

    pub(crate) fn analyse(&mut self) -> Outcome {
        self.be_at_head()?;
        match self.turn::<Analysis>(Role::Analysis, &self.run.settings.roles.analysis.clone())? {
            Ok(analysis) => (self.run.analysis, self.run.feedback) = (Some(analysis), None),
            Err(problem) => return self.repeat_turn(problem),
        }
        self.go(Stage::AnalysisReview)
    }

    pub(crate) fn design(&mut self) -> Outcome {
        let contract = self.run.design_contract();
        if !self.run.awaits_verdict {
            return self.write_tests(&contract);
        }
        let Some(verdict) = self
            .verdict_on_head(&contract)?
            .filter(|verdict| verdict.gate_status() == GateStatus::Passed)
        else {
            return Ok(());
        };
        let v1::ListChangesResponse { paths, test_paths, .. } =
            self.gate.changes(&verdict.task_id)?;
        // A person's commit may have some, which no later task would judge.
        if let Some(path) = paths.iter().find(|path| !test_paths.contains(path)) {
            return Err(Trouble::Fatal(format!(
                "the design changes {path}, which is no test. Take that out of the branch, and resume"
            )));
        }
        let tests = verdict.tests.unwrap_or_default().failing_as_required;
        let old_failures = self
            .gate
            .task_after(&verdict.task_id, Wait::Baseline)?
            .baseline
            .unwrap_or_default()
            .failing;
        self.run.acceptance =
            Acceptance { commit: self.run.head.clone(), files: paths, tests, old_failures };
        self.go(Stage::DesignReview)
    }

    /// Takes the coder's work off the branch's tip, though not out of its history, so that the tests can be written again.
    pub(crate) fn undo_coding(&mut self) -> Outcome {
        let (git, run) = (&self.repository.git, &mut self.run);
        let message = format!("Back to the acceptance tests: {}", run.issue.title);
        run.remarks.push(format!(
            "The code that was written for the earlier tests is in the commit {}.",
            run.head
        ));
        run.head = git.commit(&git.tree_of(&run.baseline)?, &[&run.head], &message)?;
        (run.baseline, run.awaits_verdict, run.verified, run.task) =
            (run.base.clone(), false, None, None);
        (run.findings, run.conflicts) = (Vec::new(), Vec::new());
        Ok(())
    }

    fn write_tests(&mut self, contract: &serde_json::Value) -> Outcome {
        let task = self.ensure_task(contract)?;
        let answer = self.work_turn::<Design>(Role::Design, &task)?;
        if self.is_disputed(&task)? {
            return Ok(());
        }
        let design = match answer {
            Ok(design) => design,
            Err(problem) => return self.repeat_turn(problem),
        };
        self.run.design = Some(design);
        let request = v1::CreateTaskRequest {
            validate_only: true,
            ..self.task_request(&self.run.coding_contract())
        };
        match self.gate.create(request) {
            Err(Trouble::Usage(problem)) => self
                .repeat_turn(format!("The lists in the answer make no valid contract: {problem}")),
            checked => {
                checked.map(|_| (self.run.awaits_verdict, self.run.spent.useless_turns) = (true, 0))
            }
        }
    }
}
