//! A verdict in the formats that CI systems read. In each, text from the delivery stays text.

mod github;
mod junit;
mod markdown;
mod sarif;
mod subject;

pub use subject::Subject;

use crate::exit::{Failure, Outcome};
use crate::render::{Printer, is_github_actions};
use clap::Args;
use std::fs;
use std::path::PathBuf;

#[derive(Args)]
pub struct ReportArguments {
    /// Also write the verdict as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Also write the findings as SARIF
    #[arg(long, value_name = "FILE")]
    pub sarif: Option<PathBuf>,
    /// Also write the verdict as Markdown
    #[arg(long, value_name = "FILE")]
    pub markdown: Option<PathBuf>,
}

pub fn publish(subject: &Subject<'_>, files: &ReportArguments, printer: Printer) -> Outcome<()> {
    let mut problems = Vec::new();
    if is_github_actions() {
        printer.commands(&github::annotations(subject));
        problems.extend(
            github::add_summary(&markdown::report(subject)).err().map(|failure| failure.message),
        );
    }
    let formats = [
        (&files.junit, junit::report as fn(&Subject<'_>) -> String),
        (&files.sarif, sarif::report),
        (&files.markdown, markdown::report),
    ];
    for (file, report) in
        formats.into_iter().filter_map(|(file, report)| Some((file.as_ref()?, report)))
    {
        // Should that fail, the write says why.
        let _ = file.parent().map(fs::create_dir_all);
        problems.extend(
            fs::write(file, report(subject))
                .err()
                .map(|error| format!("can't write {}: {error}", file.display())),
        );
    }
    if problems.is_empty() { Ok(()) } else { Err(Failure::could_not_judge(problems.join("; "))) }
}
