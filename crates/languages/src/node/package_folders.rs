//! Which package a file in a `node_modules` belongs to.

use gate_snapshot::RelPath;

/// npm's list of what it has installed.
pub(super) const NPM_LISTING: &str = ".package-lock.json";
/// The packages whose manifests are among `files`.
pub(super) fn package_folders<'a>(
    files: impl Iterator<Item = &'a RelPath>,
) -> impl Iterator<Item = RelPath> {
    let manifests = files.filter(|path| path.name() == "package.json");
    manifests.filter_map(|manifest| {
        manifest.parent().filter(|folder| package_around(manifest).as_ref() == Some(folder))
    })
}

/// The innermost package that holds `path`, or the `.bin` folder. A link or a lone file is its own package, and a
/// `node_modules` deep inside a package is only a part of that.
pub(super) fn package_around(path: &RelPath) -> Option<RelPath> {
    let mut parts = path.as_path().iter();
    let (mut place, mut package) = (RelPath::default(), None);
    while let Some(name) = parts.next() {
        place = place.child(name);
        // A scope, or pnpm's store, in which each version has a folder with a `node_modules` of its own.
        if name.as_encoded_bytes().starts_with(b"@") || name == ".pnpm" {
            place = parts.next().into_iter().fold(place, |scope, inner| scope.child(inner));
        }
        // Other dotted names are the installer's or a generator's own.
        let is_package = !name.as_encoded_bytes().starts_with(b".") || name == ".bin";
        package = is_package.then(|| place.clone()).or(package);
        if parts.next().is_none_or(|next| next != "node_modules") {
            break;
        }
        place = place.child("node_modules");
    }
    package
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_belongs_to_its_innermost_package() {
        for (path, package) in [
            ("a/lib/index.js", Some("a")),
            ("@scope/a/node_modules/b/index.js", Some("@scope/a/node_modules/b")),
            ("a/test/node_modules/b/index.js", Some("a")),
            (".pnpm/a@1.0.0/node_modules/a/index.js", Some(".pnpm/a@1.0.0/node_modules/a")),
            (".bin/a", Some(".bin")),
            (".prisma/client/index.js", None),
        ] {
            assert_eq!(
                package_around(&RelPath::new(path).unwrap()),
                package.and_then(RelPath::new),
                "{path}"
            );
        }
    }
}
