//! Lands verified work. A branch only ever moves to a tree that the gate has verified.

use crate::checkpoint::{Landing, try_lock};
use crate::driver::Driver;
use crate::error::{Outcome, Trouble};
use crate::gate::in_words;
use crate::github::{self, PullRequest};
use crate::settings::Target;
use crate::stage::Stage;
use gate_api::v1::GateStatus;

const MOST_MERGE_RETURNS: u32 = 2;

enum Merged {
    Landed,
    /// The target has moved on again.
    Overtaken,
    /// It does not work with this tip of the target, for this reason.
    Broken(String, String),
}

impl Driver<'_> {
    pub(crate) fn deploy(&mut self) -> Outcome {
        if self.run.verified.as_ref().is_none_or(|verified| verified.commit != self.run.head) {
            return Err(Trouble::Fatal("the branch's latest commit is not verified".to_owned()));
        }
        let (settings, is_staging) = (&self.run.settings, self.run.stage == Stage::DeployStaging);
        let Target { branch, command } =
            if is_staging { settings.staging.clone() } else { settings.production.clone() };
        if let Some(branch) = branch {
            self.await_turn(&branch)?;
            match self.land(&branch)? {
                Merged::Landed => {
                    command.map_or(Ok(()), |command| self.run_deployment(&branch, &command))?
                }
                Merged::Overtaken => return Ok(()),
                Merged::Broken(tip, why) => return self.return_to_coding(&branch, &tip, why),
            }
            self.landing_turns.remove(&branch);
        } else if self.run.settings.pr && !is_staging {
            let branch = self.run.base_branch.clone();
            let tip = self.tip(&branch)?;
            if !self.repository.git.contains(&tip, &self.run.head)
                && let Err(why) = self.verified_merge(&tip)?
            {
                return self.return_to_coding(&branch, &tip, why);
            }
            self.open_pull_request()?;
        }
        self.go(if is_staging { Stage::StagingReview } else { Stage::Completed })
    }

    /// Issues land in turn, so that each is verified once, and deployed in order.
    fn await_turn(&mut self, branch: &str) -> Outcome {
        if !self.landing_turns.contains_key(branch) {
            let lock =
                self.repository.state.join(format!("landing-{}.lock", branch.replace('/', " ")));
            self.tell("step", format!("waiting to land on {branch}"));
            let turn = self.wait_until(|| Ok(try_lock(&lock)?))?;
            self.landing_turns.insert(branch.to_owned(), turn);
        }
        Ok(())
    }

    fn tip(&self, branch: &str) -> Outcome<String> {
        self.repository.tip(branch, self.run.settings.remote())
    }

    fn land(&mut self, branch: &str) -> Outcome<Merged> {
        let (tip, head) = (self.tip(branch)?, self.run.head.clone());
        let earlier = self.run.landings.get(branch).filter(|landing| landing.work == head);
        if earlier.is_some_and(|landing| {
            landing.has_landed || self.repository.git.contains(&tip, &landing.commit)
        }) {
            return self.note_landing(branch);
        }
        if self.repository.git.contains(&tip, &head) {
            self.record("warning", format!("someone else has merged the work into {branch}"));
            self.run
                .landings
                .insert(branch.to_owned(), Landing { work: head, commit: tip, has_landed: false });
            return self.note_landing(branch);
        }
        let commit = match self.verified_merge(&tip)? {
            Ok(commit) => commit,
            Err(why) => return Ok(Merged::Broken(tip, why)),
        };
        self.run.landings.insert(
            branch.to_owned(),
            Landing { work: head, commit: commit.clone(), has_landed: false },
        );
        self.save()?;
        self.wait_until(|| Ok(Some(())))?;
        match self.repository.advance(branch, self.run.settings.remote(), &tip, &commit) {
            Err(_) if self.tip(branch)? != tip => Ok(Merged::Overtaken),
            advanced => advanced.and_then(|()| self.note_landing(branch)),
        }
    }

    fn note_landing(&mut self, branch: &str) -> Outcome<Merged> {
        if let Some(landing) =
            self.run.landings.get_mut(branch).filter(|landing| !landing.has_landed)
        {
            landing.has_landed = true;
            let message = format!("merged into {branch} as {}", &landing.commit[..8]);
            self.record("landed", message);
        }
        self.save().map(|()| Merged::Landed)
    }

    /// The commit that merges the work into `tip`, or why the two don't work together.
    fn verified_merge(&mut self, tip: &str) -> Outcome<Result<String, String>> {
        let source =
            self.run.issue.url.as_ref().map(|url| format!("\n\nIssue: {url}")).unwrap_or_default();
        let message = format!("Merge {}: {}{source}", self.run.branch(), self.run.issue.title);
        let (git, head, base) =
            (self.repository.git.clone(), self.run.head.clone(), self.run.base.clone());
        if self.run.sound_on.as_deref() == Some(tip) {
            return git.commit(&git.tree_of(&head)?, &[tip, &head], &message).map(Ok);
        }
        self.holds = None;
        let merge = self.worktree.merge(tip, &head)?;
        if !merge.conflicts.is_empty() {
            return Ok(Err(format!("These files have conflicts: {}", merge.conflicts.join(", "))));
        }
        let commit = git.commit(&merge.tree, &[tip, &head], &message)?;
        // A target that lags, as staging may, also gets the base branch's commits, which are not the agent's work.
        let baseline = if git.contains(tip, &base) {
            tip.to_owned()
        } else {
            git.commit(&self.worktree.merge(tip, &base)?.tree, &[tip, &base], &message)?
        };
        Ok(self.fault_of_merge(&baseline, &commit)?.map_or(Ok(commit), Err))
    }

    /// Has the gate judge the whole change against the target's tip, under whose tests it must hold too.
    fn fault_of_merge(&mut self, tip: &str, merge: &str) -> Outcome<Option<String>> {
        let mut contract = self.run.merge_contract();
        // One rejection must not page a person, since the coder gets it first.
        contract["retries"] = serde_json::json!({});
        let task = self.open_task(&contract, tip, merge)?;
        if let Some(fault) = &self.setup_fault {
            return Ok(Some(format!("With the two together, {fault}")));
        }
        let verdict = self
            .verdict(&task)?
            .ok_or_else(|| Trouble::Fatal(format!("{} has no verdict", task.id)))?;
        if verdict.gate_status() == GateStatus::Passed {
            self.confirm_judged(&verdict, tip, merge).map(|()| None)
        } else {
            Ok(Some(format!("The gate rejected the two together.\n\n{}", in_words(&verdict))))
        }
    }

    /// Merges the target into the branch, for the coder to make the two work together.
    fn return_to_coding(&mut self, branch: &str, tip: &str, why: String) -> Outcome {
        let give_up = |because: &str| {
            Err(Trouble::Fatal(format!("the work can't land on {branch}, {because}\n\n{why}")))
        };
        if !self.repository.git.contains(&self.tip(&self.run.base_branch)?, tip) {
            return give_up(&format!(
                "and taking that in would bring along work that {} doesn't have",
                self.run.base_branch
            ));
        }
        if self.run.spent.merge_returns >= MOST_MERGE_RETURNS {
            return give_up(&format!(
                "though it has gone back to coding {MOST_MERGE_RETURNS} times"
            ));
        }
        self.holds = None;
        let (tests, head) = (self.run.acceptance.commit.clone(), self.run.head.clone());
        let (baseline, work) =
            (self.worktree.merge(&tests, tip)?, self.worktree.merge(&head, tip)?);
        if !baseline.conflicts.is_empty() {
            return give_up("whose tests conflict with its acceptance tests");
        }
        let (git, message) =
            (&self.repository.git, format!("Merge {branch} into {}", self.run.branch()));
        (self.run.baseline, self.run.head) = (
            git.commit(&baseline.tree, &[&tests, tip], &message)?,
            git.commit(&work.tree, &[&head, tip], &message)?,
        );
        self.run.feedback = Some(format!(
            "{branch} has moved on, and is merged into your work. Keep both working. {why}"
        ));
        self.run.spent.merge_returns += 1;
        (self.run.base, self.run.conflicts, self.run.sound_on) =
            (tip.to_owned(), work.conflicts, None);
        self.record("warning", format!("it does not work with the latest {branch}"));
        self.go(Stage::Coding)
    }

    /// On the tip, which after a crash may be a later issue's. An older commit would undo that one.
    fn run_deployment(&mut self, branch: &str, script: &str) -> Outcome {
        let tip = self.tip(branch)?;
        self.check_out(&tip)?;
        let mut command = self.shell(script);
        command.env("GATE_BRANCH", branch).env("GATE_COMMIT", tip);
        self.supervise(&format!("the command that deploys {branch}"), "deploy", command, None)
    }

    fn open_pull_request(&mut self) -> Outcome {
        let (run, branch) = (&self.run, self.run.branch());
        self.repository.push(&run.head, &branch, run.settings.remote().unwrap_or_default())?;
        let request = PullRequest {
            key: &run.nonce,
            branch: &branch,
            base: &run.base_branch,
            title: &run.issue.title,
            body: &run.pull_request_body(),
        };
        let url = github::open_once(&self.repository, &request)?;
        self.record("landed", format!("opened {url}"));
        self.run.pull_request = Some(url);
        Ok(())
    }
}
