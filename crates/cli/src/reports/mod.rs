//! A verdict in the formats that CI systems read. In each, text from the delivery stays text.

mod github;
mod junit;
mod markdown;
mod sarif;

pub use github::{defuse, is_github_actions};

use crate::arguments::ReportArguments;
use crate::exit::{Failure, Outcome};
use crate::render::Printer;
use gate_api::v1::{Finding, Verdict};
use std::fs;
use std::path::{Path, PathBuf};

/// A verdict, and where its workspace lies in the repository, since CI systems take paths from there.
pub struct Subject<'a> {
    verdict: &'a Verdict,
    prefix: PathBuf,
}

impl<'a> Subject<'a> {
    pub fn new(verdict: &'a Verdict, workspace: &Path) -> Self {
        let workspace = workspace.canonicalize().unwrap_or_default();
        let root = gate_snapshot::repository_root(&workspace);
        let prefix = root.and_then(|root| workspace.strip_prefix(root).ok()).map(Path::to_owned);
        Self { verdict, prefix: prefix.unwrap_or_default() }
    }

    fn path_of(&self, finding: &Finding) -> Option<String> {
        let path = finding.path.as_ref().filter(|path| Path::new(path).is_relative())?;
        Some(self.prefix.join(path).to_string_lossy().into_owned())
    }

    pub fn publish(&self, files: &ReportArguments, printer: Printer) -> Outcome<()> {
        let mut problems = Vec::new();
        if is_github_actions() {
            printer.commands(&github::annotations(self));
            problems.extend(
                github::add_summary(&markdown::report(self)).err().map(|failure| failure.message),
            );
        }
        let formats = [
            (&files.junit, junit::report as fn(&Self) -> String),
            (&files.sarif, sarif::report),
            (&files.markdown, markdown::report),
        ];
        for (file, report) in
            formats.into_iter().filter_map(|(file, report)| Some((file.as_ref()?, report)))
        {
            // Should that fail, the write says why.
            let _ = file.parent().map(fs::create_dir_all);
            problems.extend(
                fs::write(file, report(self))
                    .err()
                    .map(|error| format!("can't write {}: {error}", file.display())),
            );
        }
        if problems.is_empty() {
            Ok(())
        } else {
            Err(Failure::could_not_judge(problems.join("; ")))
        }
    }
}
