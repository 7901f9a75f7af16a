use crate::exit::Outcome;
use gate_api::v1::Verdict;

/// What a case is played against.
pub trait Gate {
    type Task;
    type Frozen;
    const IS_REMOTE: bool = false;

    /// Has the baseline run too. With `base`, that is the commit.
    fn dispatch(&self, base: Option<&str>) -> Outcome<Self::Task>;
    fn freeze(&self, task: &Self::Task, name: &str) -> Outcome<Self::Frozen>;
    fn judge(&self, task: &Self::Task, number: u32, frozen: &Self::Frozen) -> Outcome<Verdict>;
    /// Changes when the workspace is written to.
    fn fingerprint(&self, task: &Self::Task, name: &str) -> Outcome<String>;

    /// Makes the installed packages known, where the gate can't see them.
    fn declare_packages(&self) -> Outcome<()> {
        Ok(())
    }
}
