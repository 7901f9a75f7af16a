//! One task: each verdict, and the logs and the diff of one attempt.

use super::pages::{has_escaped, number, page};
use super::state::Shared;
use crate::wire;
use askama::Template;
use axum::extract::{Path, Query, State};
use axum::response::Response;
use gate_api::text::{duration, one_line, plain, time};
use gate_api::v1;
use gate_engine::{EngineError, Log, RunKind};
use serde::Deserialize;

/// A browser is slow beyond these.
const MOST_DIFF_LINES: usize = 10_000;
const MOST_FILES: usize = 500;

#[derive(Deserialize)]
pub(super) struct Wanted {
    attempt: Option<u32>,
}

#[derive(Template)]
#[template(path = "task.html")]
struct TaskPage {
    root: String,
    task: v1::Task,
    /// The attempt whose logs and diff are on the page.
    shown: u32,
    /// Of the verification that is under way.
    progress: Vec<v1::WatchTasksResponse>,
    logs: Vec<Log>,
    /// Or why there is none.
    diff: Result<Vec<v1::FileDiff>, String>,
    files_left_out: usize,
}

impl TaskPage {
    /// The latest first, and with no verdict while it is judged or if it was cancelled.
    fn attempts(&self) -> impl Iterator<Item = (u32, Option<&v1::Verdict>)> {
        let verdict = |number| self.task.attempts.iter().find(|verdict| verdict.attempt == number);
        (1..=self.task.attempt).rev().map(move |number| (number, verdict(number)))
    }

    fn layers<'a>(&'a self, verdict: &Option<&'a v1::Verdict>) -> Vec<&'a v1::LayerResult> {
        verdict.map_or_else(
            || self.progress.iter().flat_map(|event| &event.layer).collect(),
            |verdict| verdict.layers.iter().collect(),
        )
    }

    fn step(&self) -> Option<&v1::Step> {
        self.progress.last()?.step.as_ref()
    }
}

/// Each line of a patch, with its style.
fn patch_lines(patch: &str) -> impl Iterator<Item = (&'static str, String)> {
    let style = |line: &str| match line.as_bytes().first() {
        Some(b'+') => "plus",
        Some(b'-') => "minus",
        Some(b'@' | b'\\') => "hunk",
        _ => "",
    };
    patch.lines().map(move |line| (style(line), plain(line)))
}

/// Returns how many files are left out altogether.
fn shorten(files: &mut Vec<v1::FileDiff>, command: &str) -> usize {
    let (left_out, mut room) = (files.len().saturating_sub(MOST_FILES), MOST_DIFF_LINES);
    files.truncate(MOST_FILES);
    for file in files {
        match room.checked_sub(file.patch.lines().count()) {
            Some(left) => room = left,
            None => {
                (file.patch, file.remark) =
                    (String::new(), format!("too long for this page; `{command}` shows it"))
            }
        }
    }
    left_out
}

pub(super) async fn show(
    State(board): Shared,
    Path((_, id)): Path<(String, String)>,
    Query(wanted): Query<Wanted>,
) -> Response {
    page(board, move |board| {
        let (engine, id) = (&board.engine, id.parse()?);
        let task = engine.task(&id)?;
        let shown = wanted.attempt.unwrap_or(task.details.attempt).min(task.details.attempt);
        let mut diff = match engine.diff(&id, Some(shown)) {
            Err(EngineError::Unready(why)) => Err(why),
            diff => Ok(wire::diff(diff?).files),
        };
        let files_left_out = diff
            .as_mut()
            .map_or(0, |files| shorten(files, &format!("gate diff {id} --attempt {shown}")));
        Ok(TaskPage {
            root: board.root(),
            task: wire::whole_task(engine, task)?,
            shown,
            progress: engine.progress_of(&id).into_iter().map(wire::event).collect(),
            logs: engine.logs(&id, RunKind::from(shown)),
            diff,
            files_left_out,
        })
    })
    .await
}
