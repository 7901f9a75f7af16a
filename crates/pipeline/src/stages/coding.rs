//! The agent writes code, and the gate alone says whether it is done.

use crate::checkpoint::{OpenTask, Verified};
use crate::driver::Driver;
use crate::error::Outcome;
use crate::gate::in_words;
use crate::prompt::Role;
use crate::stage::Stage;
use gate_api::v1::{GateStatus, TaskState};
use serde::de::{DeserializeOwned, IgnoredAny};

impl Driver<'_> {
    /// A turn that ends in a commit, also when it fails, so that no work is lost with the worktree.
    pub(crate) fn work_turn<T: DeserializeOwned>(
        &mut self,
        role: Role,
        task: &OpenTask,
    ) -> Outcome<Result<T, String>> {
        let (roles, is_design) = (&self.run.settings.roles, role == Role::Design);
        let answer =
            self.turn(role, &if is_design { roles.design.clone() } else { roles.coding.clone() });
        let subject = match &answer {
            Err(_) if self.is_all_committed(task).unwrap_or(false) => return answer,
            Err(_) => "Unfinished".to_owned(),
            Ok(_) if is_design => "Acceptance tests".to_owned(),
            Ok(_) => {
                self.run.attempts += 1;
                format!("Attempt {}", self.run.attempts)
            }
        };
        let dropped = self.commit_turn(task, &subject, is_design)?;
        if !dropped.is_empty() {
            self.record(
                "warning",
                format!(
                    "the designer's changes to what is no test are thrown away: {}",
                    dropped.join(", ")
                ),
            );
        }
        answer
    }

    fn is_all_committed(&self, task: &OpenTask) -> Outcome<bool> {
        let tree =
            self.worktree.tree_with(&self.run.baseline, &self.gate.changes(&task.id)?.paths)?;
        Ok(tree == self.repository.git.tree_of(&self.run.head)?)
    }

    /// If the agent has disputed its task, the gate's answer comes before anything else.
    pub(crate) fn is_disputed(&mut self, task: &OpenTask) -> Outcome<bool> {
        self.run.awaits_verdict = self.gate.settled_task(&task.id)?.state() == TaskState::Escalated;
        Ok(self.run.awaits_verdict)
    }

    pub(crate) fn code(&mut self) -> Outcome {
        if !self.run.awaits_verdict {
            let task = self.ensure_task(&self.run.coding_contract())?;
            if let Err(problem) = self.work_turn::<IgnoredAny>(Role::Coding, &task)? {
                return self.repeat_turn(problem);
            }
            let git = &self.repository.git;
            let sent_back = self
                .run
                .verified
                .as_ref()
                .map(|verified| git.tree_of(&verified.commit))
                .transpose()?;
            if sent_back == Some(git.tree_of(&self.run.head)?) && !self.is_disputed(&task)? {
                return self
                    .repeat_turn("The work is still the same that was sent back.".to_owned());
            }
        }
        // The gate parses only some kinds of file.
        let has_markers = |path: &&String| {
            self.repository
                .git
                .run(&["grep", "--quiet", "-E", "^(<<<<<<<|>>>>>>>) ", &self.run.head, "--", path])
                .is_ok()
        };
        let conflict = self
            .run
            .conflicts
            .iter()
            .find(has_markers)
            .map(|path| format!("{path} still has the markers of a merge conflict."));
        self.run.awaits_verdict = true;
        self.ensure_task(&self.run.coding_contract())?;
        if let Some(problem) =
            conflict.or(self.setup_fault.as_ref().map(|fault| format!("With your change, {fault}")))
        {
            self.run.awaits_verdict = false;
            return self.repeat_turn(problem);
        }
        self.run.conflicts.clear();
        self.go(Stage::Testing)
    }

    pub(crate) fn test(&mut self) -> Outcome {
        let Some(verdict) = self.verdict_on_head(&self.run.coding_contract())? else {
            return Ok(());
        };
        if verdict.gate_status() != GateStatus::Passed {
            return self.go(Stage::Coding);
        }
        // A failure that was tolerated as old might be the doing of the acceptance tests' own files.
        if verdict.tests.as_ref().is_some_and(|tests| tests.failed > 0) {
            self.run.sound_on = None;
        }
        self.run.verified =
            Some(Verified { commit: self.run.head.clone(), verdict: in_words(&verdict) });
        (self.run.findings, self.run.reviews) = (Vec::new(), 0);
        self.go(Stage::CodeReview)
    }
}
