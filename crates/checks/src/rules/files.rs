//! What the rules may know beside the reports.

use gate_snapshot::{Change, RelPath};
use gate_verdict::report::Test;

/// Facts about the frozen trees and the contract, which no run changes.
pub(crate) trait Files {
    /// What the delivery has done to `path`.
    fn change(&self, path: &RelPath) -> Option<Change>;

    fn is_changed(&self, path: &RelPath) -> bool {
        self.change(path).is_some()
    }

    fn is_added(&self, path: &RelPath) -> bool {
        self.change(path) == Some(Change::Added)
    }

    /// Whether `path` is code under test.
    fn is_source(&self, path: &RelPath) -> bool;

    fn is_unlocked(&self, path: &RelPath) -> bool;

    /// Whether the contract asks for `path` by its exact name.
    fn is_artifact(&self, path: &RelPath) -> bool;

    /// Whether `path` is among the hidden tests.
    fn is_hidden(&self, path: &RelPath) -> bool;

    fn added_sources(&self) -> Vec<RelPath>;

    /// The baseline's, inline tests included.
    fn files_with_tests(&self) -> Vec<RelPath>;

    /// The tests that the baseline's text of `path` surely declares.
    fn declared_tests(&self, path: &RelPath) -> Vec<Test>;

    /// Whether the delivered file of `test` has a definition of that name.
    fn still_defines(&self, test: &Test) -> bool;

    /// Whether the text of the test, and of the helpers around it, has nothing that could skip it.
    fn cannot_skip_itself(&self, test: &Test) -> bool;
}
