//! Masks each kind of thing that leaves the checks. Every field is named here, so that a new one can't be forgotten.

use super::masking::Secrets;
use gate_exec::{ExecutorSetup, Observer, Progress};
use gate_verdict::{
    BaselineRun, BaselineSummary, Finding, GateError, LayerResult, SuiteResult, TestSummary,
    Verdict,
};
use std::sync::Arc;

impl Secrets {
    /// `previous` is what the last attempt's verdict said, and so has masked ids.
    pub(crate) fn mask_verdict(&self, verdict: &mut Verdict, previous: Option<&TestSummary>) {
        let Verdict {
            reason,
            evidence,
            artifact_path,
            advice,
            reproduce,
            findings,
            layers,
            tests,
            gate_status: _,
            failed_layer: _,
            code: _,
            tree_digest: _,
            contract_digest: _,
            isolation: _,
            same_as_attempt: _,
            worker: _,
        } = verdict;
        self.mask_each(
            [reason, evidence, advice].into_iter().chain(reproduce).chain(artifact_path),
        );
        self.mask_findings(findings);
        for layer in layers {
            self.mask_layer(layer);
        }
        if let Some(tests) = tests {
            self.mask_tests(tests, previous.map_or(&[], |previous| &previous.failing));
        }
    }

    pub(crate) fn mask_baseline(&self, summary: &mut BaselineSummary) {
        let BaselineSummary {
            failing,
            warnings,
            not_passing,
            first_error,
            suites: _,
            from_test_script: _,
            passed: _,
            failed: _,
            skipped: _,
        } = summary;
        *not_passing = not_passing.iter().map(|id| self.mask(id)).collect();
        self.mask_each(failing.iter_mut().chain([first_error]));
        self.mask_findings(warnings);
    }

    pub(crate) fn mask_gate_error(&self, gate_error: &mut GateError) {
        let GateError { reason, fix, evidence, code: _ } = gate_error;
        self.mask_each([reason, fix, evidence]);
    }

    fn mask_tests(&self, tests: &mut TestSummary, failed_before: &[String]) {
        let TestSummary {
            failing,
            fixed,
            still_failing,
            newly_broken,
            failing_as_required,
            passed: _,
            failed: _,
            skipped: _,
        } = tests;
        for ids in [failing, fixed, still_failing, newly_broken, failing_as_required] {
            self.mask_each(ids);
        }
        // Only now can an id with a secret in it be recognised.
        still_failing.extend(newly_broken.extract_if(.., |id| failed_before.contains(id)));
    }

    fn mask_findings(&self, findings: &mut [Finding]) {
        for Finding { path, message, source, test, layer: _, code: _, severity: _, line: _ } in
            findings
        {
            self.mask_each([message].into_iter().chain(path).chain(source).chain(test));
        }
    }

    fn mask_layer(&self, result: &mut LayerResult) {
        let LayerResult { summary, suites, layer: _, status: _, duration_ms: _ } = result;
        *summary = self.mask(summary);
        for SuiteResult { summary, failing_as_required, name: _, status: _, duration_ms: _ } in
            suites
        {
            self.mask_each(failing_as_required.iter_mut().chain([summary]));
        }
    }

    fn mask_each<'a>(&self, texts: impl IntoIterator<Item = &'a mut String>) {
        for text in texts {
            *text = self.mask(text);
        }
    }
}

/// Stands between the checks and the caller's observer.
pub(crate) struct MaskingObserver<'a> {
    pub secrets: &'a Secrets,
    pub callers: &'a ExecutorSetup<'a>,
}

impl MaskingObserver<'_> {
    /// The caller's, with this observer.
    pub fn executor_setup(&self) -> ExecutorSetup<'_> {
        let ExecutorSetup { cancel, private, .. } = self.callers;
        ExecutorSetup {
            observer: self,
            cancel: cancel.clone(),
            private: private.clone(),
            ..*self.callers
        }
    }
}

impl Observer for MaskingObserver<'_> {
    fn progress(&self, mut progress: Progress) {
        match &mut progress {
            Progress::Step(_, step) => *step = self.secrets.mask(step),
            Progress::Finished(result) => self.secrets.mask_layer(result),
        }
        self.callers.observer.progress(progress);
    }

    fn log(&self, name: &str, text: &str) {
        self.callers.observer.log(&self.secrets.mask(name), &self.secrets.mask(text));
    }

    fn baseline_run(&self) -> Option<Arc<BaselineRun>> {
        self.callers.observer.baseline_run()
    }

    /// Later attempts are judged against it, so it stays as it is. Nobody is shown it.
    fn keep_baseline_run(&self, run: &Arc<BaselineRun>) {
        self.callers.observer.keep_baseline_run(run);
    }
}
