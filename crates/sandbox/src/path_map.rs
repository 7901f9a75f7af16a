//! Translates paths in text, for files that are not where a job takes them to be.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

/// Pairs of a path as the job has it and as it really is.
#[derive(Clone, Default)]
pub(crate) struct PathMap(pub Vec<(PathBuf, PathBuf)>);

impl PathMap {
    pub fn inwards(&self, text: &[u8]) -> Vec<u8> {
        replace_paths(text, self.0.iter().map(|(meant, real)| (meant, real)).collect())
    }

    pub fn outwards(&self, text: &[u8]) -> Vec<u8> {
        replace_paths(text, self.0.iter().map(|(meant, real)| (real, meant)).collect())
    }

    pub fn real(&self, text: impl AsRef<OsStr>) -> OsString {
        OsString::from_vec(self.inwards(text.as_ref().as_bytes()))
    }

    pub fn covers(&self, path: &Path) -> bool {
        self.0.iter().any(|(meant, _)| path.starts_with(meant))
    }
}

fn replace_paths(text: &[u8], pairs: Vec<(&PathBuf, &PathBuf)>) -> Vec<u8> {
    let continues_a_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_".contains(byte);
    let (mut replaced, mut rest) = (Vec::with_capacity(text.len()), text);
    while let Some((&first, after_first)) = rest.split_first() {
        let starts_a_path = first == b'/' && !replaced.last().is_some_and(continues_a_name);
        let mut found = pairs
            .iter()
            .filter(|_| starts_a_path)
            .filter_map(|(from, to)| Some((rest.strip_prefix(from.as_os_str().as_bytes())?, to)));
        match found.find(|(after, _)| !after.first().is_some_and(continues_a_name)) {
            Some((after, to)) => {
                replaced.extend(to.as_os_str().as_bytes());
                rest = after;
            }
            None => {
                replaced.push(first);
                rest = after_first;
            }
        }
    }
    replaced
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_paths_are_translated() {
        let paths = PathMap(vec![("/app".into(), "/copy/app".into())]);
        assert_eq!(
            paths.inwards(b"/app:/app/x /apple /usr/app file:///app"),
            b"/copy/app:/copy/app/x /apple /usr/app file:///copy/app"
        );
        assert_eq!(paths.outwards(b"at /copy/app/x.py"), b"at /app/x.py");
    }
}
