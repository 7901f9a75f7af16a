//! The layers that bring an installation's copies into line with a tree view of the project.

use super::own_copy::{OwnCopy, moved};
use super::shipping::Shipping;
use crate::node::syntax::is_script;
use gate_exec::{CopyTarget, copy, new_layer, place};
use gate_sandbox::{Layer, Stack};
use gate_snapshot::{Entry, RelPath, Tree};
use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::{fs, io};

pub(super) struct Refresh<'a> {
    pub copies: &'a [OwnCopy],
    pub target: &'a CopyTarget<'a>,
}

enum Content<'a> {
    Of(PathBuf),
    Given(&'a [u8]),
}

impl Refresh<'_> {
    pub fn sources(&self) -> io::Result<Vec<Layer>> {
        let installed = self.target.installation.files();
        let (mut absent, mut written) = (Vec::new(), Vec::new());
        for own in self.copies {
            absent.extend(
                Some(own.history()).filter(|it| installed.contains(it) || installed.has_folder(it)),
            );
            let ships = self.shipping_rule(own);
            let delivered = self
                .target
                .snapshot
                .iter()
                .flat_map(|snapshot| snapshot.manifest().below(&own.source));
            let files = self
                .target
                .task_spec
                .baseline
                .manifest()
                .below(&own.source)
                .chain(delivered)
                .chain(self.target.tree_view.replaced.keys());
            for file in files.collect::<BTreeSet<_>>() {
                let Some(at) = own.place_of(file) else { continue };
                match self.source_of(file).filter(|_| ships(file, &at)) {
                    Some((Some(entry), _)) if installed.get(&at) == Some(entry) => {}
                    Some((_, content)) => written.push((at, content)),
                    None => absent.extend(installed.contains(&at).then_some(at)),
                }
            }
        }
        self.layers(absent, written)
    }

    pub fn without_old_output(&self) -> io::Result<Vec<Layer>> {
        let (mut absent, changes) = (
            Vec::new(),
            self.target.tree_view.differences(self.target.task_spec, self.target.snapshot).all,
        );
        for own in self.copies {
            let is_outdated =
                changes.iter().any(|file| file.is_within(&own.source) && file.extension() != "md");
            let dropped = own
                .strays
                .iter()
                .filter(|(_, is_changed)| is_outdated || *is_changed)
                .map(|(path, _)| path);
            let shipping = self.shipping(own);
            let is_entry_point = |path: &RelPath| {
                is_script(path)
                    && moved(path, &own.package, &own.source)
                        .is_some_and(|it| shipping.is_entry_point(&it))
            };
            own.unbuilt
                .lock()
                .extend(dropped.clone().map(|path| (path.clone(), is_entry_point(path))));
            absent.extend(dropped.cloned());
        }
        self.layers(absent, Vec::new())
    }

    pub fn new_output(
        &self,
        workspace: &Stack,
        prepared: &[RelPath],
        outdated: &[PathBuf],
    ) -> io::Result<Vec<Layer>> {
        let (baseline, prepared) =
            (&self.target.task_spec.baseline, prepared.iter().collect::<BTreeSet<_>>());
        let made = workspace
            .own_files()?
            .into_iter()
            .filter_map(|(file, place)| Some((RelPath::new(file)?, place)));
        let made: BTreeMap<RelPath, PathBuf> =
            made.filter(|(file, _)| prepared.contains(file)).collect();
        let (mut absent, mut written) = (Vec::new(), Vec::new());
        for own in self.copies {
            let ships = self.shipping_rule(own);
            let place = |file: &RelPath| own.place_of(file).filter(|at| ships(file, at));
            absent.extend(
                prepared
                    .iter()
                    .filter(|path| !made.contains_key(path))
                    .filter_map(|path| own.place_of(path)),
            );
            written.extend(
                made.iter()
                    .filter_map(|(file, from)| Some((place(file)?, Content::Of(from.clone())))),
            );
            if made.keys().any(|file| is_script(file) && place(file).is_some()) {
                own.unbuilt.lock().clear();
                // A build may leave alone what is up to date.
                let is_left = |file: &&RelPath| {
                    !prepared.contains(file) && !file.folders().any(|it| prepared.contains(&it))
                };
                let left = baseline.ignored().below(&own.source).filter(is_left);
                let left = left
                    .filter(|file| !outdated.iter().any(|path| file.as_path().starts_with(path)));
                written.extend(
                    left.filter_map(|file| {
                        Some((place(file)?, Content::Of(baseline.location(file))))
                    }),
                );
            }
        }
        self.layers(absent, written)
    }

    fn tree_with(&self, file: &RelPath) -> &dyn Tree {
        match self.target.snapshot {
            Some(snapshot)
                if !self.target.tree_view.baseline_only
                    && !self.target.tree_view.reverted.contains(file) =>
            {
                snapshot
            }
            _ => &*self.target.task_spec.baseline,
        }
    }

    fn source_of(&self, file: &RelPath) -> Option<(Option<&Entry>, Content<'_>)> {
        let tree = self.tree_with(file);
        // A link that leaves the package would lead nowhere from the copy.
        let target = tree.follow_links(file).filter(|target| tree.manifest().contains(target));
        let file = target.as_ref().unwrap_or(file);
        let given =
            self.target.tree_view.replaced.get(file).map(|content| (None, Content::Given(content)));
        let delivered =
            || Some((Some(tree.manifest().get(file)?), Content::Of(tree.location(file))));
        given.or_else(delivered)
    }

    fn shipping(&self, own: &OwnCopy) -> Shipping {
        Shipping::of(self.tree_with(&own.source.child("package.json")), &own.source)
    }

    /// Takes a file and its place in the copy. The installer ships some beyond the list, and the copy shows which.
    fn shipping_rule(&self, own: &OwnCopy) -> impl Fn(&RelPath, &RelPath) -> bool {
        let (now, before) =
            (self.shipping(own), Shipping::of(&*self.target.task_spec.baseline, &own.source));
        let (has_every_file, installed) = (own.has_every_file, self.target.installation.files());
        move |file, at| {
            has_every_file || now.includes(file) || installed.contains(at) && !before.includes(file)
        }
    }

    fn layers(
        &self,
        absent: Vec<RelPath>,
        written: Vec<(RelPath, Content<'_>)>,
    ) -> io::Result<Vec<Layer>> {
        if absent.is_empty() && written.is_empty() {
            return Ok(Vec::new());
        }
        let files = new_layer(self.target.sandbox, written, |(at, content), folder| {
            let file = place(folder, &at)?;
            match content {
                Content::Of(source) => copy(&source, &file)?,
                Content::Given(bytes) => fs::write(&file, bytes)?,
            }
            // Installers make a package's commands executable.
            let is_command = matches!(
                self.target.installation.files().get(&at),
                Some(Entry::File { executable: true, .. })
            );
            if is_command && !file.is_symlink() {
                fs::set_permissions(file, fs::Permissions::from_mode(0o755))?;
            }
            Ok(())
        })?;
        Ok(vec![
            Layer::Without(absent.iter().map(|path| path.as_path().to_owned()).collect()),
            files,
        ])
    }
}
