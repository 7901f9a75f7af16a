//! The figures of `gate stats`, with charts.

use super::charts::{Timeline, length};
use super::pages::{number, page};
use super::state::Shared;
use crate::{stats, typed, wire};
use askama::Template;
use axum::extract::{Query, State};
use axum::response::Response;
use gate_api::text::{duration, one_line};
use gate_api::v1;
use gate_engine::EngineError;
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Form {
    since: String,
    until: String,
    /// Set apart by commas.
    labels: String,
}

impl Form {
    fn selection(&self) -> Result<v1::Selection, String> {
        let is_given = |text: &&str| !text.trim().is_empty();
        let time = |text: &str| {
            Some(text)
                .filter(is_given)
                .map(|text| typed::parse_time(text).map(Into::into))
                .transpose()
        };
        let labels = typed::parse_labels(self.labels.split(',').filter(is_given))?;
        Ok(v1::Selection { since: time(&self.since)?, until: time(&self.until)?, labels })
    }
}

#[derive(Template)]
#[template(path = "stats.html")]
struct StatsPage {
    root: String,
    form: Form,
    /// What is wrong with the form, which stays on the page to be corrected.
    mistake: Option<String>,
    stats: v1::GetStatsResponse,
}

impl StatsPage {
    /// Every layer's rejections and time, and every verified task.
    fn totals(&self) -> (u64, u64, u64) {
        let (verdicts, time) = (
            self.stats.verdicts.unwrap_or_default(),
            self.stats.layers.iter().map(|layer| layer.total_ms),
        );
        (verdicts.failed, time.sum(), verdicts.passed)
    }
}

pub(super) async fn show(State(board): Shared, Query(form): Query<Form>) -> Response {
    page(board, move |board| {
        let selection = form
            .selection()
            .map_err(EngineError::Invalid)
            .and_then(|given| wire::selection(Some(given)));
        let (mistake, stats) = match selection {
            Ok(selection) => (None, stats::gather(&board.engine, &selection)?),
            Err(mistake) => (Some(mistake.to_string()), Default::default()),
        };
        Ok(StatsPage { root: board.root(), form, mistake, stats })
    })
    .await
}
