//! What a person's word does to a run. One that is refused changes nothing.

use crate::branch;
use crate::checkpoint::{Checkpoint, EventKind, Pause};
use crate::error::{Outcome, Trouble};
use crate::git::Repository;
use crate::journal::Journal;
use crate::settings::{Options, Settings};
use crate::stage::Stage;
use crate::stages::planning::undo_coding;
use crate::stages::review::pass_review;

pub enum Decision {
    Approve,
    Reject(String),
    Answer(String),
    /// With a note for the agent, and settings to go on with.
    Resume(Option<String>, Options),
    Cancel,
}

pub(crate) fn take(
    journal: &mut Journal<'_>,
    repository: &Repository,
    decision: Decision,
    by: &str,
) -> Outcome {
    check(journal, &decision)?;
    let (verb, words) = match &decision {
        Decision::Approve => ("approved", None),
        Decision::Reject(note) => ("rejected", Some(note.clone())),
        Decision::Answer(text) => ("answered", Some(text.clone())),
        Decision::Resume(note, options) => {
            adopt_options(&mut journal.run, options)?;
            ("resumed", note.clone())
        }
        Decision::Cancel => ("cancelled", None),
    };
    let has_commits =
        !matches!(decision, Decision::Cancel) && branch::take_back(journal, repository)?;
    let by = if by.is_empty() { "a person" } else { by };
    let message = match &words {
        Some(words) => format!("{by} {verb} it: {words}"),
        None => format!("{by} {verb} it"),
    };
    journal.record(EventKind::Decision, message);
    if matches!(decision, Decision::Cancel) {
        return Ok(());
    }
    let (pause, was_held, was_escalated) =
        (journal.run.pause.take(), journal.run.is_held_by_review(), journal.run.stop.is_some());
    let question = if let Some(Pause::Question(question)) = &pause {
        format!("To \"{}\": ", question.text)
    } else {
        String::new()
    };
    journal.run.remarks.extend(words.map(|words| format!("{question}{words}")));
    if pause.is_some() || was_escalated {
        journal.run.spent = Default::default();
    }

    let stage = journal.run.stop.take().map_or(journal.run.stage, |stop| stop.stage);
    let writing = if stage <= Stage::DesignReview { Stage::Design } else { Stage::Coding };
    let next = match decision {
        Decision::Reject(note) => {
            journal.run.feedback = Some(format!("A person has rejected it: {note}"));
            match stage {
                Stage::AnalysisReview => Stage::Analysis,
                _ if was_escalated => {
                    undo_coding(&mut journal.run, &repository.git)?;
                    Stage::Design
                }
                _ => writing,
            }
        }
        // What a person commits goes through the gate like anything else.
        _ if has_commits => {
            journal.run.awaits_verdict = true;
            writing
        }
        Decision::Approve if was_held => Stage::DeployStaging,
        Decision::Approve => return pass_review(journal),
        _ if was_held || stage == Stage::Testing && !journal.run.awaits_verdict => Stage::Coding,
        _ => stage,
    };
    if next == journal.run.stage { journal.save() } else { journal.go(next) }
}

fn check(journal: &Journal<'_>, decision: &Decision) -> Outcome {
    let run = &journal.run;
    let (is_allowed, words) = match decision {
        Decision::Approve => {
            (matches!(run.pause, Some(Pause::Review)) || run.is_held_by_review(), None)
        }
        Decision::Reject(note) => {
            (matches!(run.pause, Some(Pause::Review)) || run.can_be_redesigned(), Some(note))
        }
        Decision::Answer(text) => (matches!(run.pause, Some(Pause::Question(_))), Some(text)),
        // For one that has ended, it only finishes the tidying.
        Decision::Resume(..) => (run.pause.is_none(), None),
        Decision::Cancel => (!run.stage.is_final(), None),
    };
    if words.is_some_and(|words| words.trim().is_empty()) {
        return Err(Trouble::Usage("the agent needs your words, and these are empty".to_owned()));
    }
    if is_allowed {
        return Ok(());
    }
    let status = run.clone().status(&journal.folder, false);
    Err(Trouble::Usage(
        format!(
            "`{}` does not wait for that: it is in {}. {}",
            run.id,
            run.stage,
            status.next.join(" ")
        )
        .trim()
        .to_owned(),
    ))
}

pub(crate) fn adopt_options(run: &mut Checkpoint, options: &Options) -> Outcome {
    run.options.extend(options.values.clone());
    let settings = match &options.file {
        Some(file) => Settings::read(file)?,
        None => run.settings.clone(),
    };
    run.settings = settings.with(&run.options)?;
    Ok(())
}
