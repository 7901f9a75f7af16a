//! Adds tasks' histories up. `docs/oversight.md` defines each figure.

mod clusters;

use crate::wire;
use clusters::Clusters;
use gate_api::v1;
use gate_checks::{Code, GateStatus, Verdict};
use gate_contract::Layer;
use gate_engine::{Engine, EngineError, History, Selection};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

const MOST_LISTED: usize = 50;
const MOST_PERIODS: u64 = 60;
/// In minutes.
const PERIOD_LENGTHS: [u64; 7] = [1, 10, 60, 6 * 60, 24 * 60, 7 * 24 * 60, 28 * 24 * 60];

pub(crate) fn gather(
    engine: &Engine,
    selection: &Selection,
) -> Result<v1::GetStatsResponse, EngineError> {
    let mut tally = Tally::default();
    engine.each_history(selection, |history| tally.add(&history))?;
    Ok(tally.finish())
}

#[derive(Default)]
struct Tally {
    tasks: u64,
    by_minute: BTreeMap<u64, v1::VerdictCounts>,
    first_try: v1::Share,
    tries: BTreeMap<u32, u64>,
    /// With the duration of each run.
    layers: BTreeMap<Layer, (v1::LayerStats, Vec<u64>)>,
    /// By project and test.
    flaky: BTreeMap<(String, String), u64>,
    errors: Clusters,
    failures: Clusters,
    hints: BTreeMap<Code, (u64, v1::Share)>,
    escapes: v1::Share,
    escapes_with_warnings: v1::Share,
}

fn count(share: &mut v1::Share, holds: bool) {
    (share.count, share.of) = (share.count + u64::from(holds), share.of + 1);
    share.rate = Some(share.count as f64 / share.of as f64);
}

fn add_up(sum: &mut v1::VerdictCounts, more: &v1::VerdictCounts) {
    (sum.passed, sum.failed, sum.errors) =
        (sum.passed + more.passed, sum.failed + more.failed, sum.errors + more.errors);
}

impl Tally {
    fn add(&mut self, History { task, attempts }: &History) {
        self.tasks += 1;
        for (record, time) in attempts.iter().filter_map(|(record, time)| Some((record, (*time)?)))
        {
            let (verdict, minute) = (
                &record.verdict,
                time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() / 60,
            );
            let counts = self.by_minute.entry(minute).or_default();
            match verdict.gate_status {
                GateStatus::Passed => counts.passed += 1,
                GateStatus::Failed => {
                    counts.failed += 1;
                    self.failures.add(&task.id, time, verdict);
                }
                GateStatus::Error => {
                    counts.errors += 1;
                    self.errors.add(&task.id, time, verdict);
                }
            }
            self.add_layers(verdict);
            for test in verdict.flaky_tests().filter(|_| verdict.same_as_attempt.is_none()) {
                *self
                    .flaky
                    .entry((task.details.labels.project().to_owned(), test.to_owned()))
                    .or_default() += 1;
            }
        }

        let tries: Vec<_> = attempts
            .iter()
            .filter(|(record, _)| record.verdict.gate_status != GateStatus::Error)
            .collect();
        for (index, (record, _)) in tries.iter().enumerate().filter(|(_, (_, time))| time.is_some())
        {
            let verdict = &record.verdict;
            if index == 0 {
                count(&mut self.first_try, verdict.gate_status == GateStatus::Passed);
            }
            if let Some(code) = verdict.code {
                let (given, got_past) = self.hints.entry(code).or_default();
                *given += 1;
                // After a person has stepped in, the next try says nothing of the hint.
                let is_unaided = |next: u32| {
                    !task
                        .details
                        .decisions
                        .iter()
                        .any(|it| (record.number..next).contains(&it.after_attempt))
                };
                tries
                    .get(index + 1)
                    .filter(|(next, _)| is_unaided(next.number))
                    .inspect(|(next, _)| count(got_past, next.verdict.got_past(verdict)));
                continue;
            }
            *self.tries.entry(index as u32 + 1).or_default() += 1;
            if let Some(audit) = task.details.audits.last() {
                count(&mut self.escapes, audit.escaped);
                verdict
                    .warnings()
                    .next()
                    .inspect(|_| count(&mut self.escapes_with_warnings, audit.escaped));
            }
        }
    }

    fn add_layers(&mut self, verdict: &Verdict) {
        for result in &verdict.layers {
            let (stats, durations) = self.layers.entry(result.layer).or_default();
            stats.rejections += u64::from(result.status == GateStatus::Failed);
            stats.errors += u64::from(result.status == GateStatus::Error);
            durations.extend(verdict.same_as_attempt.is_none().then_some(result.duration_ms));
        }
    }

    fn finish(self) -> v1::GetStatsResponse {
        let mut verdicts = v1::VerdictCounts::default();
        self.by_minute.values().for_each(|counts| add_up(&mut verdicts, counts));
        let all_tries: u64 =
            self.tries.iter().map(|(tries, tasks)| u64::from(*tries) * tasks).sum();
        let flaky = self.flaky.into_iter().map(|((project, test), count)| v1::FlakyTest {
            test,
            project,
            count,
        });
        let hints = self.hints.into_iter().map(|(code, (given, got_past))| v1::HintStats {
            code: code.to_string(),
            given,
            got_past: Some(got_past),
        });
        v1::GetStatsResponse {
            tasks: self.tasks,
            verdicts: Some(verdicts),
            first_try: Some(self.first_try),
            mean_attempts: (verdicts.passed > 0).then(|| all_tries as f64 / verdicts.passed as f64),
            attempts_until_verified: self
                .tries
                .into_iter()
                .map(|(attempts, tasks)| v1::TriesCount { attempts, tasks })
                .collect(),
            layers: self
                .layers
                .into_iter()
                .map(|(layer, (stats, durations))| timed(layer, stats, durations))
                .collect(),
            flaky_tests: most_frequent(flaky, |test| test.count),
            errors: most_frequent(self.errors.finish(), |cluster| cluster.count),
            failures: most_frequent(self.failures.finish(), |cluster| cluster.count),
            hints: most_frequent(hints, |hint| hint.given),
            escapes: Some(self.escapes),
            escapes_with_warnings: Some(self.escapes_with_warnings),
            periods: periods(&self.by_minute),
        }
    }
}

fn timed(layer: Layer, stats: v1::LayerStats, mut durations: Vec<u64>) -> v1::LayerStats {
    durations.sort_unstable();
    // By nearest rank, so each is the time of a real run.
    let percentile = |percent: usize| {
        durations.get((durations.len() * percent).div_ceil(100).saturating_sub(1)).copied()
    };
    v1::LayerStats {
        layer: wire::layer(layer),
        runs: durations.len() as u64,
        total_ms: durations.iter().sum(),
        median_ms: percentile(50).unwrap_or_default(),
        p95_ms: percentile(95).unwrap_or_default(),
        ..stats
    }
}

fn most_frequent<T>(items: impl Iterator<Item = T>, count: impl Fn(&T) -> u64) -> Vec<T> {
    let mut items: Vec<T> = items.collect();
    items.sort_by_key(|item| Reverse(count(item)));
    items.truncate(MOST_LISTED);
    items
}

fn periods(by_minute: &BTreeMap<u64, v1::VerdictCounts>) -> Vec<v1::Period> {
    let Some((first, last)) = by_minute.keys().next().zip(by_minute.keys().next_back()) else {
        return Vec::new();
    };
    let length =
        PERIOD_LENGTHS.into_iter().find(|length| last / length - first / length < MOST_PERIODS);
    let length = length.unwrap_or((last - first).div_ceil(MOST_PERIODS));
    let period = |start: u64| {
        let mut verdicts = v1::VerdictCounts::default();
        by_minute
            .range(start..start + length)
            .for_each(|(_, counts)| add_up(&mut verdicts, counts));
        v1::Period {
            start: Some((UNIX_EPOCH + Duration::from_secs(start * 60)).into()),
            verdicts: Some(verdicts),
        }
    };
    (first / length..=last / length).map(|index| period(index * length)).collect()
}
