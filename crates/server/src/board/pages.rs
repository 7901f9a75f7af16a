//! The list of tasks, and what all pages share. Templates escape all that they print.

use super::state::{Board, Shared};
use crate::wire;
use askama::Template;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use gate_api::text::{one_line, time};
use gate_api::v1::{self, AuditResult, GateStatus, Severity};
use gate_engine::{EngineError, State as TaskState};
use serde::Deserialize;
use std::sync::Arc;

const ROWS_OF_EACH_STATE: usize = 10;
const ROWS_OF_ONE_STATE: usize = 100;
/// What needs a person comes first.
const ORDER: [TaskState; 8] = {
    use TaskState::*;
    [Escalated, Verifying, Submitted, Rejected, Running, Pending, Verified, Cancelled]
};

#[derive(Template)]
#[template(path = "error.html")]
struct ErrorPage {
    root: String,
    message: String,
}

/// Reads the store off the runtime's threads.
pub(super) async fn respond<T: IntoResponse + Send + 'static>(
    board: Arc<Board>,
    read: impl FnOnce(&Board) -> Result<T, EngineError> + Send + 'static,
) -> Response {
    let answer = move || {
        read(&board).map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
    };
    let result = tokio::task::spawn_blocking(answer).await;
    result.map_or_else(
        |_| StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        IntoResponse::into_response,
    )
}

/// Like [`respond`], with a page for an error too.
pub(super) async fn page<T: Template>(
    board: Arc<Board>,
    make: impl FnOnce(&Board) -> Result<T, EngineError> + Send + 'static,
) -> Response {
    respond(board, |board| {
        let error_page = |error: EngineError| {
            ErrorPage { root: board.root(), message: error.to_string() }.render()
        };
        let (status, html) = match make(board) {
            Ok(page) => (StatusCode::OK, page.render()),
            Err(error @ EngineError::NotFound(_)) => (StatusCode::NOT_FOUND, error_page(error)),
            Err(error @ EngineError::Invalid(_)) => (StatusCode::BAD_REQUEST, error_page(error)),
            Err(error) => return Err(error),
        };
        Ok((status, Html(html.map_err(|error| EngineError::Internal(error.to_string()))?)))
    })
    .await
}

pub(super) fn has_escaped(task: &v1::Task) -> bool {
    task.audits.last().is_some_and(|audit| audit.result() == AuditResult::Escaped)
}

/// With its thousands set apart.
pub(super) fn number(count: impl ToString) -> String {
    let digits: Vec<char> = count.to_string().chars().collect();
    digits.rchunks(3).rev().map(String::from_iter).collect::<Vec<_>>().join(",")
}

#[derive(Deserialize)]
pub(super) struct Wanted {
    state: Option<TaskState>,
    before: Option<u64>,
}

#[derive(Template)]
#[template(path = "tasks.html")]
struct TasksPage {
    root: String,
    only: Option<TaskState>,
    counts: Vec<(TaskState, u64)>,
    groups: Vec<Group>,
    failing: Vec<v1::FailingChecker>,
    fleet: Option<v1::Fleet>,
}

struct Group {
    state: TaskState,
    count: u64,
    /// Each with its latest verdict only.
    tasks: Vec<v1::Task>,
    next: Option<u64>,
}

/// The code and the words that say how a task stands.
fn latest(task: &v1::Task) -> (String, String) {
    let Some(verdict) = task.attempts.last().filter(|_| task.escalation.is_none()) else {
        return (String::new(), one_line(task.escalation()));
    };
    if verdict.gate_status() != GateStatus::Passed {
        return (
            format!("{} {}", verdict.failed_layer(), verdict.code()),
            one_line(&verdict.reason),
        );
    }
    let warning = verdict.findings.iter().find(|finding| finding.severity() == Severity::Warning);
    let summary =
        verdict.layers.iter().map(|layer| one_line(&layer.summary)).collect::<Vec<_>>().join(" · ");
    (warning.map(|finding| finding.code.clone()).unwrap_or_default(), summary)
}

pub(super) async fn tasks(State(board): Shared, Query(wanted): Query<Wanted>) -> Response {
    page(board, move |board| {
        let (engine, mut groups) = (&board.engine, Vec::new());
        let mut counts = engine.counts()?;
        counts.sort_by_key(|(state, _)| ORDER.iter().position(|other| other == state));
        let size = if wanted.state.is_some() { ROWS_OF_ONE_STATE } else { ROWS_OF_EACH_STATE };
        for &(state, count) in counts
            .iter()
            .filter(|(state, count)| wanted.state.map_or(*count > 0, |only| only == *state))
        {
            let page = engine.list(Some(state), size, wanted.before)?;
            let tasks = page.tasks.into_iter().map(|task| {
                let latest = engine.latest_verdict(&task.id)?;
                Ok(wire::task(task, latest.into_iter().collect(), None))
            });
            groups.push(Group {
                state,
                count,
                tasks: tasks.collect::<Result<_, EngineError>>()?,
                next: page.next,
            });
        }
        let failing = engine.failing_checkers().into_iter().map(wire::failing_checker).collect();
        Ok(TasksPage {
            root: board.root(),
            only: wanted.state,
            counts,
            groups,
            failing,
            fleet: board.workers.status(),
        })
    })
    .await
}
