//! Words what the rule on skips finds.

use super::judge::Judge;
use crate::rules::skips::{Objection, Remark, Skips};
use crate::rules::{Files, Index};
use crate::test_layer::suite::Suite;
use gate_verdict::report::{Case, Skip, Test};
use gate_verdict::{Checked, Code, Note, Rejection, wording};

pub(super) fn check(judge: &Judge<'_>, suite: &Suite) -> Checked {
    let rule = Skips { before: &judge.before, now: &Index::of(&suite.report), files: &judge.files };
    let mut refused = Vec::new();
    for case in &suite.report.cases {
        let Some(skip) = case.skip() else { continue };
        if let Some(objection) = rule.objection(case, skip) {
            let (note, advice) = violation(judge, case, skip, objection);
            refused.push((case, note, advice));
        } else if let Some(remark) = rule.remark(case, skip) {
            let why = match remark {
                Remark::NewTest => "a new test that doesn't run proves nothing".to_owned(),
                Remark::FailedBefore => "it failed at the baseline".to_owned(),
                Remark::AbsentModule(module) => format!("{module} does not exist"),
            };
            judge.run.warn(note(case, skip, &why));
        }
    }
    let Some((first, _, advice)) = refused.first() else { return Ok(()) };
    let ids = wording::some_of(refused.iter().map(|(case, ..)| &case.id));
    let reason =
        format!("{} skipped because of the delivery: {ids}", wording::count(refused.len(), "test"));
    Err(Rejection::new(
        Code::TestSkipped,
        reason,
        format!("{advice} A skipped test is not a passed one."),
    )
    .reproduced_by(judge.reproduce(&[&first.test]))
    .with_notes(refused.into_iter().map(|(_, note, _)| note))
    .into())
}

fn violation(judge: &Judge<'_>, case: &Case, skip: &Skip, objection: Objection) -> (Note, String) {
    let test = &case.test;
    let (why, advice) = match objection {
        Objection::BrokenImport(file) => {
            let advice = format!(
                "Importing {file} raises an error, which the tests take as a reason to skip. Fix the import."
            );
            return (note(case, skip, &format!("{file} fails to import")).at(&file, None), advice);
        }
        Objection::MisplacedModule { module, file } => (
            format!("{module} does not exist, though the work adds {file}"),
            format!(
                "The tests import {module}, which does not exist. Give {file} that name and place."
            ),
        ),
        Objection::RaisedByTheCode(place) => (
            "the code under test raises the skip".to_owned(),
            format!("Remove the skip at {place}, and make the test pass."),
        ),
        Objection::PassedBefore => ("it passed at the baseline".to_owned(), undo(judge, test)),
        Objection::RanBefore => ("it ran at the baseline".to_owned(), undo(judge, test)),
        Objection::GotPastItBefore => {
            ("it got past that skip at the baseline".to_owned(), undo(judge, test))
        }
        Objection::FileNotShownToAskForIt => {
            ("nothing shows that the tests ask for that".to_owned(), undo(judge, test))
        }
        Objection::NotAskedFor => {
            ("nothing in the tests asks for that".to_owned(), undo(judge, test))
        }
    };
    (note(case, skip, &why), advice)
}

fn undo(judge: &Judge<'_>, test: &Test) -> String {
    if judge.files.is_changed(&test.path()) {
        return format!("Remove the skip that you added to {}.", test.file);
    }
    let skipped = if test.is_whole_file() { "its tests" } else { &test.name };
    format!("Your change makes {} skip {skipped}. Undo that.", test.file)
}

fn note(case: &Case, skip: &Skip, why: &str) -> Note {
    let reason = wording::first_line(&skip.reason);
    let reason = if reason.is_empty() { reason } else { format!(" ({reason})") };
    let note = Note::new(Code::TestSkipped, format!("{} is skipped{reason}: {why}", case.id));
    match &skip.raised_at {
        Some(place) => note.at(&place.file, place.line),
        None => note.at(&case.test.file, None),
    }
}
