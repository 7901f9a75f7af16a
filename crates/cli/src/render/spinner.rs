use super::printer::Printer;
use super::verdict::{layer_name, layer_row};
use gate_api::text::one_line;
use gate_api::v1::WatchTasksResponse;
use gate_client::submit::Progress;
use indicatif::{ProgressBar, ProgressStyle};
use std::time::Duration;

/// Live progress on standard error, if that is a terminal. It leaves nothing behind when it is dropped.
pub struct Spinner(ProgressBar);

impl Spinner {
    pub fn start(activity: &str) -> Self {
        let style = ProgressStyle::with_template("{prefix}  {spinner:.cyan} {msg} {elapsed:.dim}")
            .expect("the template is valid");
        let bar = ProgressBar::new_spinner().with_style(style).with_message(activity.to_owned());
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(80));
        }
        Self(bar)
    }

    pub fn hidden() -> Self {
        Self(ProgressBar::hidden())
    }
}

impl Progress for Spinner {
    fn say(&self, activity: &str) {
        self.0.set_message(activity.to_owned());
    }

    fn follow(&self, event: &WatchTasksResponse) {
        if let Some(step) = &event.step {
            self.say(&format!("{} {}", layer_name(step.layer()), one_line(&step.description)));
        } else if let Some(result) = &event.layer {
            self.0.set_prefix(self.0.prefix() + &layer_row(result));
            self.0.reset_elapsed();
        } else {
            self.say("verifying");
        }
    }

    fn warn(&self, message: &str) {
        Printer { json: true }.warning(message);
    }
}

impl Drop for Spinner {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
