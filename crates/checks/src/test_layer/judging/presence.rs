//! Words what the rule on missing tests finds.

use super::judge::Judge;
use crate::rules::presence::{Loss, Presence, required_tests};
use crate::rules::{Files, Index};
use crate::test_layer::suite::Suite;
use gate_snapshot::RelPath;
use gate_verdict::{Checked, Code, Note, Rejection, wording};

/// `covers` picks the files whose tests the run was to have.
pub(crate) fn check(
    judge: &Judge<'_>,
    suite: &Suite,
    covers: impl Fn(&RelPath) -> bool,
) -> Checked {
    let required =
        required_tests(&judge.baseline.report, &judge.before, &suite.report, &judge.files);
    let rule = Presence {
        before: &judge.before,
        now: &Index::of(&suite.report),
        files: &judge.files,
        is_target: &|case| {
            judge.scope.settings.must_pass.is_none()
                || judge.targets.iter().any(|target| target.selects(case))
        },
    };
    let mut missing = Vec::new();
    for (test, loss) in rule.losses(&required).into_iter().filter(|(test, _)| covers(&test.path()))
    {
        let warn =
            |code, message: String| judge.run.warn(Note::new(code, message).at(&test.file, None));
        match loss {
            Loss::Missing(id) => missing.push((test, id)),
            Loss::Removed => {
                warn(Code::TestRemoved, format!("{test} went with the code that it tests"))
            }
            Loss::FewerCases { now, before } => warn(
                Code::FewerCases,
                format!("{test} has {}, and had {before}", wording::count(now, "case")),
            ),
            Loss::SwappedItsFailures => warn(
                Code::FewerCases,
                format!(
                    "none of the parameters with which {test} failed at the baseline is tried now"
                ),
            ),
        }
    }
    let Some((first, first_id)) = missing.first() else { return Ok(()) };
    let ids = wording::some_of(missing.iter().map(|(_, id)| id));
    let reason = format!("{} did not run: {ids}", wording::count(missing.len(), "known test"));
    let advice = if judge.files.is_changed(&first.path()) {
        "You may add tests, but none may go or be switched off. Put it back under its old name."
    } else {
        "The test is unchanged, so something else in your work keeps it from being defined, built or collected. Undo that."
    };
    let notes = missing.iter().map(|(test, id)| {
        Note::new(Code::TestMissing, format!("{id} did not run")).at(&test.file, None)
    });
    Err(Rejection::new(Code::TestMissing, reason, format!("{first_id} must still run. {advice}"))
        .reproduced_by(judge.reproduce(&[first]))
        .with_notes(notes)
        .into())
}
