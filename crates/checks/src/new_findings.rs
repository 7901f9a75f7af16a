//! Tells a linter's new findings from those that the baseline already had.

use crate::run::Run;
use gate_snapshot::{RelPath, Tree};
use gate_verdict::Lint;
use similar::{Algorithm, DiffOp};
use std::collections::HashMap;
use std::hash::Hash;
use std::io;
use std::time::{Duration, Instant};

/// Past this the diff is only coarser, not wrong.
const DIFF_LIMIT: Duration = Duration::from_secs(2);

/// The findings in `delivered` that no finding in `original` accounts for. Each old one excuses one new one at most.
pub(crate) fn new_findings(
    run: &Run<'_>,
    original: Vec<Lint>,
    delivered: Vec<Lint>,
) -> io::Result<Vec<Lint>> {
    let mut files: HashMap<RelPath, FileDiff> = HashMap::new();
    for Lint { path, .. } in original.iter().chain(&delivered) {
        if !files.contains_key(path) {
            let (old, new) = (run.task_spec.baseline.text(path)?, run.snapshot.text(path)?);
            files.insert(
                path.clone(),
                FileDiff::new(&old.unwrap_or_default(), &new.unwrap_or_default()),
            );
        }
    }
    let place = |lints: Vec<Lint>, side: usize| {
        lints.into_iter().map(|lint| files[&lint.path].place(lint, side)).collect()
    };
    let mut sides: [Vec<Placed>; 2] = [place(original, 0), place(delivered, 1)];
    // The same line of the same file, then the same line moved anywhere, then a line that was edited where it stood.
    pair_off(&mut sides, |found| {
        (found.lint.path.clone(), found.gist.clone(), found.text.clone(), found.hunk)
    });
    pair_off(&mut sides, |found| (found.gist.clone(), found.text.clone()));
    pair_off(&mut sides, |found| {
        (found.lint.path.clone(), found.gist.clone(), found.hunk.ok_or(found.lint.line))
    });
    let [_, new] = sides;
    Ok(new.into_iter().map(|found| found.lint).collect())
}

struct Placed {
    lint: Lint,
    /// The rule and the message, without the numbers in it, which are often line numbers or lengths.
    gist: String,
    text: String,
    /// Which of the diff's operations covers the line.
    hunk: Option<usize>,
}

fn pair_off<K: Hash + Eq>([old, new]: &mut [Vec<Placed>; 2], key: impl Fn(&Placed) -> K) {
    let mut unpaired: HashMap<K, Vec<Placed>> = HashMap::new();
    for found in old.drain(..) {
        unpaired.entry(key(&found)).or_default().push(found);
    }
    new.retain(|found| unpaired.get_mut(&key(found)).and_then(Vec::pop).is_none());
    old.extend(unpaired.into_values().flatten());
}

struct FileDiff {
    /// The old and the new lines, without white space, which formatters change.
    lines: [Vec<String>; 2],
    operations: Vec<DiffOp>,
}

impl FileDiff {
    fn new(old: &str, new: &str) -> Self {
        let lines = [old, new].map(|text| {
            text.lines().map(|line| line.split_whitespace().collect()).collect::<Vec<String>>()
        });
        let operations = similar::capture_diff_slices_deadline(
            Algorithm::Patience,
            &lines[0],
            &lines[1],
            Some(Instant::now() + DIFF_LIMIT),
        );
        Self { lines, operations }
    }

    fn place(&self, lint: Lint, side: usize) -> Placed {
        let index = lint
            .line
            .and_then(|line| line.checked_sub(1))
            .map(|index| index as usize)
            .filter(|index| *index < self.lines[side].len());
        let end = |operation: &DiffOp| {
            if side == 0 { operation.old_range().end } else { operation.new_range().end }
        };
        let words = lint.message.split(|c: char| !(c.is_alphanumeric() || c == '_'));
        let words: Vec<&str> =
            words.filter(|word| !word.chars().all(|c| c.is_ascii_digit())).collect();
        Placed {
            gist: format!("{} {}", lint.rule, words.join(" ")),
            text: index.map(|index| self.lines[side][index].clone()).unwrap_or_default(),
            hunk: index
                .map(|index| self.operations.partition_point(|operation| end(operation) <= index)),
            lint,
        }
    }
}
