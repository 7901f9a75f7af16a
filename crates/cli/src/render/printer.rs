use super::github_actions::{defuse, is_github_actions};
use crate::exit::{Exit, Failure};
use console::style;
use gate_api::text::plain;
use serde::Serialize;
use serde_json::json;
use std::io::{self, Write};

/// Keeps results on standard output, in one of two forms, and everything else on standard error.
#[derive(Clone, Copy)]
pub struct Printer {
    pub json: bool,
}

impl Printer {
    pub fn document(self, value: &impl Serialize, text: impl FnOnce() -> String) {
        self.write_out(&if self.json {
            serde_json::to_string_pretty(value).unwrap_or_default() + "\n"
        } else {
            text()
        });
    }

    /// One item of a stream. Returns whether anyone is still reading.
    pub fn line(self, value: &impl Serialize, text: impl FnOnce() -> String) -> bool {
        self.write_out(&if self.json {
            serde_json::to_string(value).unwrap_or_default() + "\n"
        } else {
            text()
        })
    }

    /// Text that is no part of a JSON result.
    pub fn text(self, text: &str) {
        if self.json {
            self.aside(text);
        } else {
            self.write_out(text);
        }
    }

    pub fn aside(self, text: &str) {
        let text = if console::colors_enabled_stderr() {
            text.into()
        } else {
            console::strip_ansi_codes(text)
        };
        let text = if is_github_actions() { defuse(&text, false).into() } else { text };
        let _ = io::stderr().write_all(text.as_bytes());
    }

    /// Commands for the CI system, which reads both streams.
    pub fn commands(self, text: &str) {
        let _ = if self.json {
            io::stderr().write_all(text.as_bytes()).is_ok()
        } else {
            write_out(text)
        };
    }

    fn write_out(self, text: &str) -> bool {
        if is_github_actions() { write_out(&defuse(text, self.json)) } else { write_out(text) }
    }

    pub fn warning(self, message: &str) {
        self.aside(&format!(
            "{}: {}\n",
            style("warning").for_stderr().yellow().bold(),
            plain(message)
        ));
    }

    pub fn failure(self, failure: &Failure) {
        self.aside(&format!(
            "{}: {}\n",
            style("error").for_stderr().red().bold(),
            plain(&failure.message)
        ));
        self.failure_document(failure);
    }

    pub fn failure_document(self, failure: &Failure) {
        let mut document = json!({ "error": failure.message, "exit_code": failure.exit as u8 });
        if failure.exit == Exit::CouldNotJudge {
            document["gate_status"] = "error".into();
        }
        self.document(&document, String::new);
    }
}

/// A closed pipe is no reason to panic, or to change the exit code.
fn write_out(text: &str) -> bool {
    let mut output = io::stdout().lock();
    output.write_all(text.as_bytes()).and_then(|()| output.flush()).is_ok()
}
