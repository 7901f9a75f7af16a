use crate::SnapshotError;
use serde::{Deserialize, Serialize};

/// Names a baseline in its store.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TreeId(pub(crate) String);

impl std::str::FromStr for TreeId {
    type Err = SnapshotError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_digest = text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_digest
            .then(|| Self(text.to_owned()))
            .ok_or_else(|| SnapshotError::Unusable("that is no tree's id".to_owned()))
    }
}

impl std::fmt::Display for TreeId {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}
