//! Has a run wait for a person.

use crate::answers::Question;
use crate::checkpoint::{EventKind, Pause};
use crate::error::Outcome;
use crate::git::Repository;
use crate::github;
use crate::journal::Journal;
use crate::prompt::quoted;

/// `question` is also posted on the issue, if that is on GitHub.
pub(crate) fn pause(
    journal: &mut Journal<'_>,
    repository: &Repository,
    pause: Pause,
    question: Option<&Question>,
) -> Outcome {
    if let Some(question) = question {
        post(journal, repository, &pause, question);
    }
    journal.run.pause = Some(pause);
    let message = question.map_or("it waits for a person's review", |question| &question.text);
    journal.record(EventKind::Paused, message);
    journal.save()
}

fn post(journal: &mut Journal<'_>, repository: &Repository, pause: &Pause, question: &Question) {
    let run = &journal.run;
    let Some(url) = run.issue.url.clone() else { return };
    let earlier_pauses = run.history.iter().filter(|event| event.kind == EventKind::Paused).count();
    let key = format!("{} question {earlier_pauses}", run.nonce);
    let verb = if matches!(pause, Pause::Review) { "approve" } else { "answer" };
    let body = format!(
        "The work on this waits for a person:\n\n{}\nA maintainer goes on with `gate pipeline {verb} {}`.",
        quoted(&question.text),
        run.id
    );
    if let Err(trouble) = journal.retrying(|_| github::comment_once(repository, &url, &key, &body))
    {
        journal.record(EventKind::Warning, format!("the question was not posted: {trouble}"));
    }
}
