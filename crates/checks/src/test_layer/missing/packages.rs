//! Whether a module that can't be imported is a package, build output, or the project's own that is yet to be written.

use super::diagnosis::Diagnosis;
use super::{Certainty, Missing};
use crate::test_layer::words_of;
use gate_snapshot::{RelPath, Tree};
use gate_verdict::report::{Case, Frame};
use std::fs;

const MANIFESTS: &[&str] =
    &["pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "package.json", "environment.yml"];

impl Diagnosis<'_> {
    pub(super) fn python_module(&self, module: &str, case: &Case) -> Option<(Missing, Certainty)> {
        let top = module.split('.').next().unwrap_or_default();
        if let Some(checkout) = self.checkout_that_provides(top) {
            return Some((
                Missing::OwnInstall { module: top.to_owned(), checkout },
                Certainty::Certain,
            ));
        }
        let manifest = self.baseline().manifest();
        let own_files = || manifest.paths().filter(|path| path.extension() == "py");
        let own_folder = own_files().flat_map(RelPath::folders).find(|folder| folder.name() == top);
        match own_folder {
            Some(folder) if top != module => {
                let path = folder.parent()?.resolve(module.replace('.', "/"))?;
                let spellings = ["py", "so"].map(|ending| format!("{path}.{ending}"));
                // A rule for all native modules says nothing about this one, unless there is a source to build it from.
                let has_source = manifest
                    .paths()
                    .any(|other| other.as_path().with_extension("") == path.as_path());
                self.build_output(&spellings[..1 + usize::from(has_source)])
            }
            _ if own_folder.is_some()
                || own_files().any(|path| path.name() == format!("{top}.py")) =>
            {
                Some((Missing::Package(top.to_owned()), Certainty::Possible))
            }
            _ => self.package(top, case),
        }
    }

    pub(super) fn script_module(
        &self,
        name: &str,
        case: &Case,
        frames: &[Frame],
    ) -> Option<(Missing, Certainty)> {
        if name.starts_with(['.', '/']) {
            let importer = frames.last().map_or(case.test.path(), Frame::path);
            let path = if name.starts_with('/') {
                name.to_owned()
            } else {
                importer.parent()?.resolve(name)?.to_string()
            };
            let path = self.executor.relative(&path).map_or(path, |inside| inside.to_string());
            return self.build_output(&[
                path.clone(),
                format!("{path}.js"),
                format!("{path}/index.js"),
            ]);
        }
        // An alias for a folder of the project.
        if name.starts_with(['#', '~', '$']) || name.starts_with("@/") {
            return None;
        }
        let parts = if name.starts_with('@') { 2 } else { 1 };
        let package = name.split('/').take(parts).collect::<Vec<_>>().join("/");
        if self.baseline().manifest().paths().any(|path| path.as_path().starts_with(&package)) {
            return None;
        }
        match self.executor.tools().node_package(&package) {
            Ok(folder) if folder.is_symlink() => {
                Some((Missing::Build(name.to_owned()), Certainty::Possible))
            }
            Ok(_) => None,
            Err(_) => self.package(&package, case),
        }
    }

    /// A compiler that lacks one of the project's own packages looks for it on the network too.
    pub(super) fn download(&self, name: &str) -> Option<(Missing, Certainty)> {
        let text = self.baseline().text_or_empty(&RelPath::default().child("go.mod"));
        let own = text.lines().find_map(|line| line.strip_prefix("module "));
        let is_own = own.is_some_and(|own| name.starts_with(own.trim()));
        (!is_own).then(|| (Missing::Package(name.to_owned()), Certainty::Certain))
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
            MANIFESTS.contains(&&*path.name()) || path.name().starts_with("requirements")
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
                .any(|path| gate_snapshot::is_code(path) && self.scope.is_source(path))
        {
            Certainty::PerhapsTheTask
        } else {
            Certainty::Possible
        };
        Some((Missing::Package(name.to_owned()), certainty))
    }

    /// The folder outside the workspace from which an editable install offers this module.
    fn checkout_that_provides(&self, module: &str) -> Option<String> {
        let sites = self.executor.tools().python().ok()?.site_folders.iter();
        let files = sites.flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.path());
        let is_pointer = |file: &std::path::PathBuf| {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            (name.ends_with(".pth") || name.starts_with("__editable__") && name.ends_with(".py"))
                && file.is_file()
        };
        let texts: Vec<String> =
            files.filter(is_pointer).filter_map(|file| fs::read_to_string(file).ok()).collect();
        let mapping = format!("'{module}': '");
        let mut places = texts.iter().flat_map(|text| {
            let mapped = text.split(&mapping).skip(1).filter_map(|rest| rest.split('\'').next());
            let has_module = |folder: &&str| {
                [module.to_owned(), format!("{module}.py")]
                    .iter()
                    .any(|name| fs::exists(format!("{folder}/{name}")).unwrap_or(false))
            };
            mapped.chain(text.lines().filter(|line| line.starts_with('/')).filter(has_module))
        });
        places.find(|place| self.executor.relative(place).is_none()).map(str::to_owned)
    }
}
