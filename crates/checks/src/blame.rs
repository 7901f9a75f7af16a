//! Keeps the work from being blamed for an old build, a stale copy of a package, or a run that left its frozen tree.

use crate::old_build;
use crate::run::Run;
use gate_contract::Layer;
use gate_verdict::{Checked, Stop};

/// Runs `check`, and turns what it says into an error where the work is not the reason.
pub(crate) fn judge(
    run: &Run<'_>,
    layer: Layer,
    check: impl Fn() -> Checked<String>,
) -> Checked<String> {
    let result = match (old_build::judge(run, check), run.executor.environment_in_use()) {
        (Err(Stop::Rejected(rejection)), Some(environment)) if layer >= Layer::L3 => {
            Err(environment.explain(rejection))
        }
        (result, _) => result,
    };
    match run.executor.use_of_the_live_workspace() {
        Some(gate_error) => Err(gate_error.into()),
        None => result,
    }
}
