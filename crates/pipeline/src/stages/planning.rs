//! From the requirement to a contract with acceptance tests.

use super::work_turn::{is_disputed, work_turn};
use crate::agent::{Agent, repeat_turn};
use crate::answers::{Analysis, Design};
use crate::checkpoint::{Acceptance, Checkpoint, EventKind};
use crate::error::{Outcome, Trouble};
use crate::git::{Git, Repository};
use crate::journal::Journal;
use crate::prompt::Role;
use crate::stage::Stage;
use crate::tasks::Tasks;
use crate::workspace::Workspace;
use gate_api::v1::{self, GateStatus, Wait};

pub(crate) fn begin(
    journal: &mut Journal<'_>,
    repository: &Repository,
    workspace: &mut Workspace,
) -> Outcome {
    let base = repository.tip(&journal.run.base_branch, journal.run.settings.remote())?;
    let installed = [".venv", "venv", "node_modules"]
        .into_iter()
        .find(|name| repository.root.join(name).exists());
    if let Some(name) = installed
        && journal.run.settings.setup.is_none()
    {
        let warning = format!(
            "the worktree has no {name}, as your checkout has. --setup names a command that installs it"
        );
        journal.record(EventKind::Warning, warning);
    }
    workspace.check_out(journal, &base)?;
    journal.run.head = base.clone();
    journal.run.baseline = base.clone();
    journal.run.base = base;
    journal.run.owns_branch = true;
    journal.go(Stage::Analysis)
}

pub(crate) fn analyse(
    journal: &mut Journal<'_>,
    tasks: &mut Tasks<'_>,
    agent: &Agent<'_>,
) -> Outcome {
    tasks.be_at_head(journal)?;
    match agent.turn::<Analysis>(journal, Role::Analysis, &journal.run.settings.roles.analysis)? {
        Ok(analysis) => (journal.run.analysis, journal.run.feedback) = (Some(analysis), None),
        Err(problem) => return repeat_turn(journal, problem),
    }
    journal.go(Stage::AnalysisReview)
}

pub(crate) fn design(
    journal: &mut Journal<'_>,
    tasks: &mut Tasks<'_>,
    agent: &Agent<'_>,
) -> Outcome {
    let contract = journal.run.design_contract();
    if !journal.run.awaits_verdict {
        return write_tests(journal, tasks, agent, &contract);
    }
    let Some(verdict) = tasks.verdict_on_head(journal, &contract)? else { return Ok(()) };
    if verdict.gate_status() != GateStatus::Passed {
        return Ok(());
    }
    let v1::ListChangesResponse { paths, test_paths, .. } = tasks.gate.changes(&verdict.task_id)?;
    // A person's commit may have some, which no later task would judge.
    if let Some(path) = paths.iter().find(|path| !test_paths.contains(path)) {
        return Err(Trouble::Fatal(format!(
            "the design changes {path}, which is no test. Take that out of the branch, and resume"
        )));
    }
    let suites = verdict.layers.into_iter().flat_map(|layer| layer.suites);
    let tests_by_suite = suites.map(|suite| (suite.name, suite.failing_as_required)).collect();
    let tests = verdict.tests.unwrap_or_default().failing_as_required;
    let old_failures = tasks
        .gate
        .task_after(&verdict.task_id, Wait::Baseline)?
        .baseline
        .unwrap_or_default()
        .failing;
    journal.run.acceptance = Acceptance {
        commit: journal.run.head.clone(),
        files: paths,
        tests,
        old_failures,
        tests_by_suite,
    };
    journal.go(Stage::DesignReview)
}

/// Takes the coder's work off the branch's tip, though not out of its history, so that the tests can be written again.
pub(crate) fn undo_coding(run: &mut Checkpoint, git: &Git) -> Outcome {
    let message = format!("Back to the acceptance tests: {}", run.issue.title);
    run.remarks.push(format!(
        "The code that was written for the earlier tests is in the commit {}.",
        run.head
    ));
    run.head = git.commit(&git.tree_of(&run.baseline)?, &[&run.head], &message)?;
    run.baseline = run.base.clone();
    run.awaits_verdict = false;
    run.verified = None;
    run.task = None;
    run.findings.clear();
    run.conflicts.clear();
    Ok(())
}

fn write_tests(
    journal: &mut Journal<'_>,
    tasks: &mut Tasks<'_>,
    agent: &Agent<'_>,
    contract: &serde_json::Value,
) -> Outcome {
    let task = tasks.ensure_open(journal, contract)?;
    let answer = work_turn::<Design>(journal, tasks, agent, Role::Design, &task)?;
    if is_disputed(&mut journal.run, tasks, &task)? {
        return Ok(());
    }
    let design = match answer {
        Ok(design) => design,
        Err(problem) => return repeat_turn(journal, problem),
    };
    journal.run.design = Some(design);
    match tasks.validate(&journal.run, &journal.run.coding_contract()) {
        Ok(()) => {
            journal.run.awaits_verdict = true;
            journal.run.spent.useless_turns = 0;
            Ok(())
        }
        Err(Trouble::Usage(problem)) => repeat_turn(
            journal,
            format!("The lists in the answer make no valid contract: {problem}"),
        ),
        Err(trouble) => Err(trouble),
    }
}
