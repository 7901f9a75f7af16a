//! A requirement, from a file, a sentence or GitHub.

use crate::error::{Outcome, Trouble};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::Read;
use std::path::Path;

const LARGEST_TEXT: u64 = 1 << 20;
const LONGEST_TITLE: usize = 100;
const LONGEST_NAME: usize = 40;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Issue {
    pub title: String,
    pub text: String,
    /// Its address on GitHub.
    pub url: Option<String>,
    /// What its run and its branch are called, unless that is taken.
    pub name: String,
}

impl Issue {
    /// `fetch` gets a GitHub issue by its number or address.
    pub fn read(given: &str, fetch: impl FnOnce(&str) -> Outcome<Self>) -> Outcome<Self> {
        let (path, given) = (Path::new(given), given.trim());
        let is_number = given.trim_start_matches('#').parse::<u32>().is_ok();
        let is_one_word = !given.contains(char::is_whitespace);
        if !path.is_file()
            && (is_number
                || is_one_word && given.starts_with("https://") && given.contains("/issues/"))
        {
            return fetch(given.trim_start_matches('#'));
        }
        let is_path = path.exists()
            || is_one_word && given.is_ascii()
            || given.starts_with("./")
            || given.starts_with("../");
        let text = if is_path && !given.is_empty() { read_text(path)? } else { given.to_owned() };
        let first = text
            .lines()
            .map(|line| line.trim_start_matches('#').trim())
            .find(|line| line.contains(char::is_alphanumeric));
        let title = first.ok_or_else(|| Trouble::Usage(format!("the issue {given:?} is empty")))?;
        let name = path
            .file_stem()
            .filter(|_| is_path)
            .map_or(title.into(), |stem| stem.to_string_lossy());
        Ok(Self::new(title, &text, None, &name))
    }

    pub fn new(title: &str, text: &str, url: Option<String>, name: &str) -> Self {
        let words =
            name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let mut name = String::new();
        for word in words.map(|word| word[..word.len().min(LONGEST_NAME)].to_lowercase()) {
            if name.len() + word.len() > LONGEST_NAME {
                break;
            }
            name += &(word + "-");
        }
        let name = Some(name.trim_end_matches('-'))
            .filter(|name| !name.is_empty())
            .unwrap_or("issue")
            .to_owned();
        let title = gate_api::text::one_line(title).chars().take(LONGEST_TITLE).collect();
        Self { title, text: text.trim().to_owned(), url, name }
    }
}

/// A file that a person or an agent wrote.
pub(crate) fn read_text(file: &Path) -> Outcome<String> {
    let problem = |cause: &dyn std::fmt::Display| {
        Trouble::Usage(format!("can't read {}: {cause}", file.display()))
    };
    let mut bytes = Vec::new();
    File::open(file)
        .and_then(|file| file.take(LARGEST_TEXT + 1).read_to_end(&mut bytes))
        .map_err(|error| problem(&error))?;
    if bytes.len() as u64 > LARGEST_TEXT {
        return Err(problem(&"it is larger than the limit of 1 MiB"));
    }
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| problem(&"it is not UTF-8. Save it as UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_reads_the_same_with_any_line_ending() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("login.md");
        for ending in ["\n", "\r\n", "\r"] {
            std::fs::write(&file, ["\u{feff}# Add login", "", "With a password.", ""].join(ending))
                .unwrap();
            let issue = Issue::read(file.to_str().unwrap(), |_| unreachable!()).unwrap();
            assert_eq!(
                [issue.title, issue.text],
                ["Add login", "# Add login\n\nWith a password."],
                "{ending:?}"
            );
        }
    }
}
