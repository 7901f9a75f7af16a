//! Uploaded baselines that no task uses yet.

use gate_snapshot::TreeId;
use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// How long a baseline that no task uses yet is safe from the collector.
const GRACE: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(crate) struct Unclaimed(Mutex<HashMap<TreeId, Instant>>);

impl Unclaimed {
    pub fn trees(&self) -> Vec<TreeId> {
        let trees = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        trees
            .iter()
            .filter(|(_, since)| since.elapsed() < GRACE)
            .map(|(tree, _)| tree.clone())
            .collect()
    }

    pub fn add(&self, tree: TreeId) {
        let mut trees = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        trees.retain(|_, since| since.elapsed() < GRACE);
        trees.insert(tree, Instant::now());
    }
}
