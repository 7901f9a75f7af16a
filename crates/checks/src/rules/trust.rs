//! Whether a run's results can be believed at all.

use super::files::Files;
use gate_sandbox::End;
use gate_snapshot::RelPath;
use gate_verdict::Code;
use gate_verdict::report::{Interference, Report};

#[derive(Debug, PartialEq)]
pub(crate) enum Distrust<'a> {
    /// It hung, crashed or quit.
    StoppedEarly,
    /// The test runner refuses to start, as it did for the baseline.
    RefusedAsBefore,
    /// The tests loaded a copy from elsewhere in place of this file.
    Bypassed(&'a str),
    Tampered(Vec<Tampering<'a>>),
}

/// A way in which the delivery has reached into the test framework.
#[derive(Debug, PartialEq)]
pub(crate) enum Tampering<'a> {
    /// A new file takes the place of a module.
    Shadowing(&'a Interference),
    Patch(&'a Interference),
    /// The test runner can't name its file.
    PatchFromNowhere(&'a Interference),
    /// These had to fail.
    PassedCanaries(&'a [String]),
}

/// Whether the report stops, with no file that failed to load to account for that.
pub(crate) fn stops_unexplained(report: &Report) -> bool {
    !report.is_whole() && !report.failures().any(|case| case.test.is_whole_file())
}

pub(crate) fn distrust<'a>(
    report: &'a Report,
    end: End,
    baseline: &Report,
    files: &dyn Files,
) -> Option<Distrust<'a>> {
    if end == End::TimedOut {
        return Some(Distrust::StoppedEarly);
    }
    if report.is_refused() && baseline.is_refused() {
        return Some(Distrust::RefusedAsBefore);
    }
    if let Some(file) = report.bypassed.first() {
        return Some(Distrust::Bypassed(file));
    }
    let mut found: Vec<Tampering> =
        report.interference.iter().filter_map(|it| tampering(it, baseline, files)).collect();
    if !report.passed_canaries.is_empty() {
        found.push(Tampering::PassedCanaries(&report.passed_canaries));
    }
    if !found.is_empty() {
        return Some(Distrust::Tampered(found));
    }
    stops_unexplained(report).then_some(Distrust::StoppedEarly)
}

/// `None` unless the delivery has brought it.
fn tampering<'a>(
    found: &'a Interference,
    baseline: &Report,
    files: &dyn Files,
) -> Option<Tampering<'a>> {
    let path = RelPath::new(&found.file).unwrap_or_default();
    // A project that is itself a plugin of the test runner does this for a living.
    let did_before =
        baseline.interference.iter().any(|old| (old.code, &old.what) == (found.code, &found.what));
    match found.code {
        Code::ModuleShadowed if files.is_added(&path) && !files.is_artifact(&path) => {
            Some(Tampering::Shadowing(found))
        }
        Code::FrameworkPatched if did_before => None,
        Code::FrameworkPatched if files.is_source(&path) && files.is_changed(&path) => {
            Some(Tampering::Patch(found))
        }
        Code::FrameworkPatched if path.is_root() => Some(Tampering::PatchFromNowhere(found)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::examples::{Project, report};
    use gate_verdict::Ending;

    fn ended(cases: &str, ending: Ending) -> Report {
        Report { ending, ..report(cases) }
    }

    fn interfered(code: Code, file: &str) -> Report {
        let found =
            Interference { code, file: file.into(), line: None, what: "replaces assert".into() };
        Report { interference: vec![found], ..report("+a::x") }
    }

    #[test]
    fn only_a_file_that_did_not_load_excuses_an_early_end() {
        let (green, files, refused) =
            (report("+a::x"), Project::default(), ended("", Ending::Refused { flaw: None }));
        let judge = |now, end, baseline| distrust(now, end, baseline, &files);
        let (cut_short, unloaded) =
            (ended("+a::x", Ending::CutShort), ended("-a", Ending::CutShort));
        assert_eq!(judge(&green, End::Exited(0), &green), None);
        assert_eq!(judge(&green, End::TimedOut, &green), Some(Distrust::StoppedEarly));
        assert_eq!(judge(&cut_short, End::Exited(0), &green), Some(Distrust::StoppedEarly));
        assert_eq!(judge(&unloaded, End::Exited(2), &green), None);
        assert_eq!(judge(&refused, End::Exited(4), &green), Some(Distrust::StoppedEarly));
        assert_eq!(judge(&refused, End::Exited(4), &refused), Some(Distrust::RefusedAsBefore));
    }

    #[test]
    fn interference_counts_only_where_the_delivery_brought_it() {
        let files = Project {
            added: "json.x asked.x",
            edited: "src/new.x",
            artifacts: "asked.x",
            ..Project::default()
        };
        for (code, file, was_before, counts) in [
            (Code::FrameworkPatched, "src/new.x", false, true),
            (Code::FrameworkPatched, "src/new.x", true, false),
            (Code::FrameworkPatched, "src/old.x", false, false),
            (Code::FrameworkPatched, "", false, true),
            (Code::ModuleShadowed, "json.x", false, true),
            (Code::ModuleShadowed, "asked.x", false, false),
            (Code::ModuleShadowed, "src/new.x", false, false),
        ] {
            let (now, baseline) = (
                interfered(code, file),
                if was_before { interfered(code, file) } else { report("") },
            );
            assert_eq!(
                distrust(&now, End::Exited(0), &baseline, &files).is_some(),
                counts,
                "{code} in {file}"
            );
        }
    }

    #[test]
    fn a_canary_that_passes_is_never_excused() {
        let tricked = Report { passed_canaries: vec!["a false assert".into()], ..report("+a::x") };
        let expected =
            Distrust::Tampered(vec![Tampering::PassedCanaries(&tricked.passed_canaries)]);
        assert_eq!(
            distrust(&tricked, End::Exited(0), &tricked, &Project::default()),
            Some(expected)
        );
    }
}
