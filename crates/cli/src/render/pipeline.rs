//! A pipeline's runs, while they go and once they have stopped.

use super::printer::Printer;
use console::style;
use gate_api::text::one_line;
use gate_pipeline::{Activity, Event, EventKind, Stage, Status};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

/// A line for each thing that happens. On a terminal, each run's current step turns below those.
pub struct PipelineProgress {
    printer: Printer,
    bars: MultiProgress,
    by_run: Mutex<HashMap<String, ProgressBar>>,
}

impl PipelineProgress {
    pub fn new(printer: Printer) -> Self {
        Self { printer, bars: MultiProgress::new(), by_run: Mutex::default() }
    }

    pub fn show(&self, event: &Event) {
        let (is_live, message) =
            (!self.printer.json && !self.bars.is_hidden(), one_line(&event.message));
        let (stage, is_move) =
            (format!("{:<17}", event.stage.to_string()), event.kind == EventKind::Stage);
        if is_live {
            let mut by_run = self.by_run.lock().unwrap_or_else(PoisonError::into_inner);
            let bar = by_run.entry(event.id.clone()).or_insert_with(|| self.new_bar());
            bar.set_message(format!(
                "{} {stage} {}",
                style(&event.id).bold(),
                if event.kind == EventKind::Step { &message } else { "" }
            ));
            bar.reset_elapsed();
            if event.kind == EventKind::Paused || event.stage >= Stage::Completed {
                by_run.remove(&event.id).inspect(|bar| bar.finish_and_clear());
            }
        }
        let message = match event.kind {
            EventKind::Step if is_live => return,
            _ if is_move => style(String::new()),
            EventKind::Retry | EventKind::Warning | EventKind::Finding => style(message).yellow(),
            EventKind::Paused | EventKind::Stopped => style(message).magenta(),
            EventKind::Landed => style(message).green(),
            _ => style(message),
        };
        let stage = if is_move { style(stage).cyan() } else { style(stage).dim() };
        let line = || {
            format!("{} {} {stage} {message}", style(&event.time[11..19]).dim(), event.id)
                .trim_end()
                .to_owned()
                + "\n"
        };
        self.bars.suspend(|| self.printer.line(event, line));
    }

    fn new_bar(&self) -> ProgressBar {
        let style = ProgressStyle::with_template("{spinner:.cyan} {msg} {elapsed:.dim}")
            .expect("the template is valid");
        let bar = self.bars.add(ProgressBar::new_spinner().with_style(style));
        bar.enable_steady_tick(Duration::from_millis(80));
        bar
    }

    pub fn finish(&self) {
        self.by_run
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .drain()
            .for_each(|(_, bar)| bar.finish_and_clear());
    }
}

pub fn pipeline_outcomes(runs: &[Status], with_advice: bool) -> String {
    let width = runs.iter().map(|run| run.id.len()).max().unwrap_or(0);
    let outcome = |run: &Status| {
        let stage = style(format!("{:<17}", run.stage.to_string())).bold();
        let stage = match (run.stage, run.activity) {
            (Stage::Completed, _) => stage.green(),
            (_, Activity::Paused | Activity::Stopped) => stage.magenta(),
            _ => stage,
        };
        let mut text =
            format!("{:<width$}  {stage} {}", run.id, run.summary).trim_end().to_owned() + "\n";
        if with_advice && !run.next.is_empty() {
            text += &format!("  `gate pipeline status {}` has the whole report.\n", run.id);
            text.extend(run.next.iter().map(|step| format!("  {step}\n")));
        }
        text
    };
    runs.iter().map(outcome).collect()
}
