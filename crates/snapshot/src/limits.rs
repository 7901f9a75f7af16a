/// The most that a workspace may have, dependency folders and caches aside.
#[derive(Clone, Copy, Debug)]
pub struct TreeLimits {
    pub files: u64,
    pub bytes: u64,
}

impl TreeLimits {
    pub const NONE: Self = Self { files: u64::MAX, bytes: u64::MAX };
}

impl Default for TreeLimits {
    fn default() -> Self {
        Self { files: 250_000, bytes: 8 << 30 }
    }
}
