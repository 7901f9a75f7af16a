//! Lands verified work. A branch only ever moves to a tree that the gate has verified.

use crate::checkpoint::{Checkpoint, EventKind, Landing, try_lock};
use crate::error::{Outcome, Trouble};
use crate::gate::in_words;
use crate::git::Repository;
use crate::github::{self, PullRequest};
use crate::journal::Journal;
use crate::settings::Target;
use crate::shell::{Purpose, Shell};
use crate::stage::Stage;
use crate::tasks::Tasks;
use crate::workspace::Workspace;
use gate_api::v1::GateStatus;
use std::collections::BTreeMap;
use std::fs::File;

const MOST_MERGE_RETURNS: u32 = 2;

enum Merged {
    Landed,
    /// The target has moved on again.
    Overtaken,
    /// It does not work with this tip of the target, for this reason.
    Broken(String, String),
}

pub(crate) struct Deployer {
    repository: Repository,
    shell: Shell,
    /// By branch, the turn to land. Work that goes back to coding keeps it, so that no other issue gets in its way again.
    landing_turns: BTreeMap<String, File>,
}

impl Deployer {
    pub fn new(repository: Repository, shell: Shell) -> Self {
        Self { repository, shell, landing_turns: BTreeMap::new() }
    }

    pub fn deploy(&mut self, journal: &mut Journal<'_>, tasks: &mut Tasks<'_>) -> Outcome {
        if journal.run.verified.as_ref().is_none_or(|verified| verified.commit != journal.run.head)
        {
            return Err(Trouble::Fatal("the branch's latest commit is not verified".to_owned()));
        }
        let (settings, is_staging) =
            (&journal.run.settings, journal.run.stage == Stage::DeployStaging);
        let Target { branch, command } =
            if is_staging { settings.staging.clone() } else { settings.production.clone() };
        if let Some(branch) = branch {
            self.await_turn(journal, &branch)?;
            match self.land(journal, tasks, &branch)? {
                Merged::Landed => {
                    if let Some(command) = command {
                        self.run_deployment(journal, &mut tasks.workspace, &branch, &command)?;
                    }
                }
                Merged::Overtaken => return Ok(()),
                Merged::Broken(tip, why) => {
                    return self.return_to_coding(
                        journal,
                        &mut tasks.workspace,
                        &branch,
                        &tip,
                        why,
                    );
                }
            }
            self.landing_turns.remove(&branch);
        } else if journal.run.settings.pr && !is_staging {
            let branch = journal.run.base_branch.clone();
            let tip = self.tip(&journal.run, &branch)?;
            if !self.repository.git.contains(&tip, &journal.run.head)
                && let Err(why) = self.verified_merge(journal, tasks, &tip)?
            {
                return self.return_to_coding(journal, &mut tasks.workspace, &branch, &tip, why);
            }
            self.open_pull_request(journal)?;
        }
        journal.go(if is_staging { Stage::StagingReview } else { Stage::Completed })
    }

    /// Issues land in turn, so that each is verified once, and deployed in order.
    fn await_turn(&mut self, journal: &Journal<'_>, branch: &str) -> Outcome {
        if !self.landing_turns.contains_key(branch) {
            let lock =
                self.repository.state.join(format!("landing-{}.lock", branch.replace('/', " ")));
            journal.tell(EventKind::Step, format!("waiting to land on {branch}"));
            let turn = journal.wait_for(|| Ok(try_lock(&lock)?))?;
            self.landing_turns.insert(branch.to_owned(), turn);
        }
        Ok(())
    }

    fn tip(&self, run: &Checkpoint, branch: &str) -> Outcome<String> {
        self.repository.tip(branch, run.settings.remote())
    }

    fn land(
        &self,
        journal: &mut Journal<'_>,
        tasks: &mut Tasks<'_>,
        branch: &str,
    ) -> Outcome<Merged> {
        let (tip, head) = (self.tip(&journal.run, branch)?, journal.run.head.clone());
        let earlier = journal.run.landings.get(branch).filter(|landing| landing.work == head);
        if earlier.is_some_and(|landing| {
            landing.has_landed || self.repository.git.contains(&tip, &landing.commit)
        }) {
            return note_landing(journal, branch);
        }
        if self.repository.git.contains(&tip, &head) {
            journal.record(
                EventKind::Warning,
                format!("someone else has merged the work into {branch}"),
            );
            journal
                .run
                .landings
                .insert(branch.to_owned(), Landing { work: head, commit: tip, has_landed: false });
            return note_landing(journal, branch);
        }
        let commit = match self.verified_merge(journal, tasks, &tip)? {
            Ok(commit) => commit,
            Err(why) => return Ok(Merged::Broken(tip, why)),
        };
        journal.run.landings.insert(
            branch.to_owned(),
            Landing { work: head, commit: commit.clone(), has_landed: false },
        );
        journal.save()?;
        journal.stop_if_cancelled()?;
        match self.repository.advance(branch, journal.run.settings.remote(), &tip, &commit) {
            Err(_) if self.tip(&journal.run, branch)? != tip => Ok(Merged::Overtaken),
            Err(trouble) => Err(trouble),
            Ok(()) => note_landing(journal, branch),
        }
    }

    /// The commit that merges the work into `tip`, or why the two don't work together.
    fn verified_merge(
        &self,
        journal: &mut Journal<'_>,
        tasks: &mut Tasks<'_>,
        tip: &str,
    ) -> Outcome<Result<String, String>> {
        let issue = &journal.run.issue;
        let mut message = format!("Merge {}: {}", journal.run.branch(), issue.title);
        if let Some(url) = &issue.url {
            message += &format!("\n\nIssue: {url}");
        }
        let (git, head, base) =
            (self.repository.git.clone(), journal.run.head.clone(), journal.run.base.clone());
        if journal.run.sound_on.as_deref() == Some(tip) {
            return git.commit(&git.tree_of(&head)?, &[tip, &head], &message).map(Ok);
        }
        let merge = tasks.workspace.merge(tip, &head)?;
        if !merge.conflicts.is_empty() {
            return Ok(Err(format!("These files have conflicts: {}", merge.conflicts.join(", "))));
        }
        let commit = git.commit(&merge.tree, &[tip, &head], &message)?;
        // A target that lags, as staging may, also gets the base branch's commits, which are not the agent's work.
        let baseline = if git.contains(tip, &base) {
            tip.to_owned()
        } else {
            git.commit(&tasks.workspace.merge(tip, &base)?.tree, &[tip, &base], &message)?
        };
        match objection_to_merge(journal, tasks, &baseline, &commit)? {
            Some(why) => Ok(Err(why)),
            None => Ok(Ok(commit)),
        }
    }

    /// Merges the target into the branch, for the coder to make the two work together.
    fn return_to_coding(
        &self,
        journal: &mut Journal<'_>,
        workspace: &mut Workspace,
        branch: &str,
        tip: &str,
        why: String,
    ) -> Outcome {
        let give_up = |because: &str| {
            Err(Trouble::Fatal(format!("the work can't land on {branch}, {because}\n\n{why}")))
        };
        if !self.repository.git.contains(&self.tip(&journal.run, &journal.run.base_branch)?, tip) {
            return give_up(&format!(
                "and taking that in would bring along work that {} doesn't have",
                journal.run.base_branch
            ));
        }
        if journal.run.spent.merge_returns >= MOST_MERGE_RETURNS {
            return give_up(&format!(
                "though it has gone back to coding {MOST_MERGE_RETURNS} times"
            ));
        }
        let (tests, head) = (journal.run.acceptance.commit.clone(), journal.run.head.clone());
        let (baseline, work) = (workspace.merge(&tests, tip)?, workspace.merge(&head, tip)?);
        if !baseline.conflicts.is_empty() {
            return give_up("whose tests conflict with its acceptance tests");
        }
        let (git, message) =
            (&self.repository.git, format!("Merge {branch} into {}", journal.run.branch()));
        (journal.run.baseline, journal.run.head) = (
            git.commit(&baseline.tree, &[&tests, tip], &message)?,
            git.commit(&work.tree, &[&head, tip], &message)?,
        );
        journal.run.feedback = Some(format!(
            "{branch} has moved on, and is merged into your work. Keep both working. {why}"
        ));
        journal.run.spent.merge_returns += 1;
        journal.run.base = tip.to_owned();
        journal.run.conflicts = work.conflicts;
        journal.run.sound_on = None;
        journal.record(EventKind::Warning, format!("it does not work with the latest {branch}"));
        journal.go(Stage::Coding)
    }

    /// On the tip, which after a crash may be a later issue's. An older commit would undo that one.
    fn run_deployment(
        &self,
        journal: &Journal<'_>,
        workspace: &mut Workspace,
        branch: &str,
        script: &str,
    ) -> Outcome {
        let tip = self.tip(&journal.run, branch)?;
        workspace.check_out(journal, &tip)?;
        let mut command = self.shell.command(&journal.run, script);
        command.env("GATE_BRANCH", branch).env("GATE_COMMIT", tip);
        self.shell.run(journal, Purpose::Deploy { branch }, command)
    }

    fn open_pull_request(&self, journal: &mut Journal<'_>) -> Outcome {
        let (run, branch) = (&journal.run, journal.run.branch());
        self.repository.push(&run.head, &branch, run.settings.remote().unwrap_or_default())?;
        let request = PullRequest {
            key: &run.nonce,
            branch: &branch,
            base: &run.base_branch,
            title: &run.issue.title,
            body: &run.pull_request_body(),
        };
        let url = github::open_once(&self.repository, &request)?;
        journal.record(EventKind::Landed, format!("opened {url}"));
        journal.run.pull_request = Some(url);
        Ok(())
    }
}

fn note_landing(journal: &mut Journal<'_>, branch: &str) -> Outcome<Merged> {
    if let Some(landing) =
        journal.run.landings.get_mut(branch).filter(|landing| !landing.has_landed)
    {
        landing.has_landed = true;
        let message = format!("merged into {branch} as {}", &landing.commit[..8]);
        journal.record(EventKind::Landed, message);
    }
    journal.save()?;
    Ok(Merged::Landed)
}

/// Has the gate judge the whole change against the target's tip, under whose tests it must hold too.
fn objection_to_merge(
    journal: &mut Journal<'_>,
    tasks: &mut Tasks<'_>,
    tip: &str,
    merge: &str,
) -> Outcome<Option<String>> {
    let mut contract = journal.run.merge_contract();
    // One rejection must not page a person, since the coder gets it first.
    contract["retries"] = serde_json::json!({});
    let task = tasks.open(journal, &contract, tip, merge)?;
    if let Some(failure) = tasks.workspace.setup_failure() {
        return Ok(Some(format!("With the two together, {failure}")));
    }
    let verdict = tasks
        .verdict(journal, &task)?
        .ok_or_else(|| Trouble::Fatal(format!("{} has no verdict", task.id)))?;
    if verdict.gate_status() == GateStatus::Passed {
        tasks.confirm_judged(&verdict, tip, merge)?;
        Ok(None)
    } else {
        Ok(Some(format!("The gate rejected the two together.\n\n{}", in_words(&verdict))))
    }
}
