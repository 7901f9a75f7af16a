//! The geometry of the charts, in percent, for templates to draw as SVG.

use gate_api::text::time;
use gate_api::v1::Period;

pub(super) fn length(value: &u64, largest: &u64) -> String {
    format!("{:.2}%", *value as f64 * 100.0 / (*largest).max(1) as f64)
}

/// Verdicts over time, as stacked columns.
pub(super) struct Timeline {
    pub pieces: Vec<Piece>,
    pub width: String,
    pub tallest: u64,
    pub first: String,
    pub last: String,
}

pub(super) struct Piece {
    pub status: &'static str,
    pub x: String,
    pub y: String,
    pub height: String,
    pub title: String,
}

impl Timeline {
    pub fn of(periods: &[Period]) -> Self {
        let stack = |period: &Period| {
            let counts = period.verdicts.unwrap_or_default();
            [("passed", counts.passed), ("failed", counts.failed), ("error", counts.errors)]
        };
        let tallest = periods
            .iter()
            .map(|period| stack(period).iter().map(|(_, count)| count).sum())
            .max()
            .unwrap_or(0);
        // In fifths of a column, so that one is left between two.
        let across = periods.len() as u64 * 5;
        let mut pieces = Vec::new();
        for (period, index) in periods.iter().zip(0..) {
            let mut top = tallest;
            for (status, count) in stack(period).into_iter().filter(|(_, count)| *count > 0) {
                top -= count;
                let (x, y, height) = (
                    length(&(index * 10 + 1), &(across * 2)),
                    length(&top, &tallest),
                    length(&count, &tallest),
                );
                pieces.push(Piece {
                    status,
                    x,
                    y,
                    height,
                    title: format!("{count} {status} from {}", time(period.start)),
                });
            }
        }
        let start = |period: Option<&Period>| time(period.and_then(|period| period.start));
        Self {
            pieces,
            width: length(&4, &across),
            tallest,
            first: start(periods.first()),
            last: start(periods.last()),
        }
    }
}
