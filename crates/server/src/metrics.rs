//! What Prometheus reads. Counters start at zero with each runner, as it expects.

use gate_checks::{GateStatus, Verdict};
use gate_contract::Layer;
use gate_engine::{Engine, EngineError, Event, State, Subscription};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Registry, Unit};

pub(crate) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const SECONDS: [f64; 12] = [0.01, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0, 120.0, 600.0, 1800.0];

type Labels = Vec<(&'static str, String)>;

#[derive(Clone)]
pub(crate) struct Metrics {
    runs: Counter,
    verdicts: Family<Labels, Counter>,
    rejections: Family<Labels, Counter>,
    errors: Family<Labels, Counter>,
    layer_durations: Family<Labels, Histogram, fn() -> Histogram>,
}

impl Metrics {
    /// Counts `events` for as long as they come.
    pub fn of(mut events: Subscription) -> Self {
        let (runs, verdicts, rejections, errors) = Default::default();
        let metrics = Self {
            runs,
            verdicts,
            rejections,
            errors,
            layer_durations: Family::new_with_constructor(|| Histogram::new(SECONDS)),
        };
        // A series that is born at 1 shows no increase, so the first error would raise no alert.
        for status in [GateStatus::Passed, GateStatus::Failed, GateStatus::Error] {
            drop(metrics.verdicts.get_or_create(&vec![("status", status.to_string())]));
        }
        let counting = metrics.clone();
        tokio::spawn(async move {
            loop {
                match events.next().await {
                    Ok(Some(Event::Changed(_, Some(record)))) => counting.count(&record.verdict),
                    Ok(Some(Event::Changed(change, _))) if change.state == State::Verifying => {
                        counting.runs.inc();
                    }
                    Ok(Some(_)) => {}
                    Ok(None) => return,
                    Err(error) => {
                        tracing::warn!(%error, "an event was not counted");
                        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
                    }
                }
            }
        });
        metrics
    }

    fn count(&self, verdict: &Verdict) {
        let at = |layer: Option<Layer>| {
            ("layer", layer.map_or("none".to_owned(), |layer| layer.to_string()))
        };
        for result in verdict.layers.iter().filter(|_| verdict.same_as_attempt.is_none()) {
            self.layer_durations
                .get_or_create(&vec![at(Some(result.layer))])
                .observe(result.duration_ms as f64 / 1000.0);
        }
        if let Some(code) = verdict.code {
            let family = if verdict.gate_status == GateStatus::Error {
                &self.errors
            } else {
                &self.rejections
            };
            family.get_or_create(&vec![at(verdict.failed_layer), ("code", code.to_string())]).inc();
        }
        self.verdicts.get_or_create(&vec![("status", verdict.gate_status.to_string())]).inc();
    }

    pub fn text(
        &self,
        engine: &Engine,
        fleet: Option<gate_api::v1::Fleet>,
    ) -> Result<String, EngineError> {
        let (counts, tasks) = (engine.counts()?, Family::<Labels, Gauge>::default());
        for (state, count) in &counts {
            tasks.get_or_create(&vec![("state", state.to_string())]).set(*count as i64);
        }
        let tasks_in = |wanted: State| {
            counts.iter().find(|(state, _)| *state == wanted).map_or(0, |(_, count)| *count)
        };
        let mut registry = Registry::with_prefix("gate");
        registry.register("tasks", "Tasks in each state", tasks);
        for (name, help, value) in [
            ("queue_length", "Submissions that wait for a free place", tasks_in(State::Submitted)),
            ("runs_active", "Verifications under way", tasks_in(State::Verifying)),
            (
                "baseline_runs_active",
                "Baselines' runs that are queued or under way",
                engine.baseline_runs() as u64,
            ),
            (
                "failing_checkers",
                "Layers that keep ending in an error",
                engine.failing_checkers().len() as u64,
            ),
        ] {
            registry.register(name, help, ConstGauge::new(value as i64));
        }
        fleet.inspect(|fleet| {
            registry.register(
                "workers",
                "Workers that are up",
                ConstGauge::new(fleet.workers.len() as i64),
            )
        });
        registry.register("runs", "Verifications begun", self.runs.clone());
        registry.register("verdicts", "Verdicts given", self.verdicts.clone());
        registry.register("rejections", "Verdicts that rejected the work", self.rejections.clone());
        registry.register(
            "errors",
            "Verdicts that say the gate could not judge",
            self.errors.clone(),
        );
        registry.register_with_unit(
            "layer_duration",
            "How long each layer ran",
            Unit::Seconds,
            self.layer_durations.clone(),
        );
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry)
            .map_err(|error| EngineError::Internal(error.to_string()))?;
        Ok(text)
    }
}
