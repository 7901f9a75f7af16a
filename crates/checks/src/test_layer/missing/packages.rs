//! Whether a module that can't be imported is a package, build output, or the project's own that is yet to be written.

use super::diagnosis::Diagnosis;
use super::shortfall::{Certainty, Missing};
use gate_ecosystem::{ModuleOrigin, Scope, words_of};
use gate_snapshot::{RelPath, Tree};
use gate_verdict::report::Case;

impl Diagnosis<'_> {
    pub(super) fn module(&self, origin: ModuleOrigin, case: &Case) -> Option<(Missing, Certainty)> {
        match origin {
            ModuleOrigin::OtherCheckout { module, checkout, remedy } => {
                Some((Missing::OwnInstall { module, checkout, remedy }, Certainty::Certain))
            }
            ModuleOrigin::Build(spellings) => self.build_output(&spellings),
            ModuleOrigin::UnbuiltPackage(name) => Some((Missing::Build(name), Certainty::Possible)),
            ModuleOrigin::OwnPackage(name) => Some((Missing::Package(name), Certainty::Possible)),
            ModuleOrigin::Package(name) => self.package(&name, case),
            ModuleOrigin::Download(name) => Some((Missing::Package(name), Certainty::Certain)),
        }
    }

    fn package(&self, name: &str, case: &Case) -> Option<(Missing, Certainty)> {
        let (contract, baseline) = (&self.executor.task_spec.contract, self.baseline());
        let words = words_of(name);
        let has_name = |text: &str| {
            !words.is_empty() && words_of(text).windows(words.len()).any(|part| part == words)
        };
        if contract.artifact_patterns().any(|pattern| has_name(pattern.as_str())) {
            return None;
        }
        let is_manifest = |path: &&RelPath| {
            self.scope.languages.iter().any(|it| (it.failure_signs.declares_packages)(path))
        };
        let declares = |line: &str| {
            !line.trim_start().trim_start_matches('"').starts_with("name") && has_name(line)
        };
        let mut texts = baseline
            .manifest()
            .paths()
            .filter(is_manifest)
            .filter_map(|path| baseline.text(path).ok()?);
        let certainty = if texts.any(|text| text.lines().any(declares)) {
            Certainty::Certain
        } else if has_name(&case.test.file)
            || contract.description.as_deref().is_some_and(has_name)
            || !baseline
                .manifest()
                .paths()
                .any(|path| self.scope.languages.is_code(path) && self.scope.is_source(path))
        {
            Certainty::PerhapsTheTask
        } else {
            Certainty::Possible
        };
        Some((Missing::Package(name.to_owned()), certainty))
    }
}
