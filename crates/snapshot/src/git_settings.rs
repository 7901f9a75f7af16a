//! What commands are shown of a git configuration file: the settings on an allow-list, written anew.
//!
//! A credential can be in any key, value, header or comment, so nothing is copied that is not understood.

use std::iter::Peekable;
use std::str::Chars;

/// What git needs to read a repository, and what builds and tests ask it for. Each section has its keys.
const ALLOWED: &[(&str, &str)] = &[
    (
        "core",
        "repositoryformatversion bare worktree filemode symlinks ignorecase precomposeunicode autocrlf eol",
    ),
    ("core", "abbrev quotepath logallrefupdates sparsecheckout sparsecheckoutcone splitindex"),
    (
        "extensions",
        "objectformat compatobjectformat refstorage worktreeconfig partialclone relativeworktrees",
    ),
    ("index", "sparse"),
    ("remote", "url pushurl fetch promisor partialclonefilter"),
    ("branch", "remote merge"),
    ("submodule", "url active ignore"),
    ("user", "name email"),
    ("init", "defaultbranch"),
    ("safe", "directory"),
    ("protocol", "allow"),
];

#[derive(Clone, Default, PartialEq)]
struct Section {
    name: String,
    subsection: Option<String>,
}

pub(crate) fn allowed_part(text: &str) -> String {
    let (mut shown, mut open) = (String::new(), None);
    for (section, key, value) in parse(text) {
        if !is_allowed(&section, &key) {
            continue;
        }
        let is_address = matches!(key.as_str(), "url" | "pushurl" | "remote" | "partialclone");
        let value = if is_address { without_login(&value) } else { Some(value) };
        let Some(value) = value else { continue };
        if open.as_ref() != Some(&section) {
            let subsection =
                section.subsection.as_ref().map(|name| format!(" \"{}\"", escaped(name)));
            shown += &format!("[{}{}]\n", section.name, subsection.unwrap_or_default());
            open = Some(section);
        }
        let needs_quotes = value.contains(['#', ';']) || value.trim() != value;
        let quote = if needs_quotes { "\"" } else { "" };
        shown += &format!("\t{key} = {quote}{}{quote}\n", escaped(&value));
    }
    shown
}

fn is_allowed(section: &Section, key: &str) -> bool {
    // A remote may be named by its address.
    let names_an_address = section.subsection.as_ref().is_some_and(|name| name.contains(':'));
    let has_key = |keys: &str| keys.split(' ').any(|allowed| allowed == key);
    !names_an_address && ALLOWED.iter().any(|(name, keys)| *name == section.name && has_key(keys))
}

/// `None` for a remote helper's address, which may be a whole command line.
fn without_login(address: &str) -> Option<String> {
    let (scheme, rest) =
        address.split_at(address.find("://").map_or(0, |start| start + "://".len()));
    if scheme.contains("::") || scheme.is_empty() && rest.contains("::") {
        return None;
    }
    let is_path = scheme.is_empty() && !rest.contains(':');
    let rest = match rest.rsplit_once('@') {
        Some((login, place)) if login != "git" && !is_path => place,
        _ => rest,
    };
    Some(format!("{scheme}{}", rest.split(['?', '#']).next().unwrap_or_default()))
}

fn escaped(text: &str) -> String {
    text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n")
}

/// Each setting with its section, its key in lower case and its value.
fn parse(text: &str) -> Vec<(Section, String, String)> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let (mut characters, mut section, mut settings) =
        (text.chars().peekable(), Section::default(), Vec::new());
    while let Some(&next) = characters.peek() {
        if next.is_whitespace() {
            characters.next();
        } else if next == '[' {
            characters.next();
            section = read_header(&mut characters);
        } else if next.is_ascii_alphabetic() {
            let key = read_name(&mut characters);
            while characters.next_if(|c| [' ', '\t'].contains(c)).is_some() {}
            let has_value = characters.next_if_eq(&'=').is_some();
            let value = read_value(&mut characters);
            settings.push((
                section.clone(),
                key,
                if has_value { value } else { "true".to_owned() },
            ));
        } else {
            characters.find(|&c| c == '\n');
        }
    }
    settings
}

fn read_name(characters: &mut Peekable<Chars<'_>>) -> String {
    let name =
        std::iter::from_fn(|| characters.next_if(|c| c.is_ascii_alphanumeric() || *c == '-'));
    name.collect::<String>().to_lowercase()
}

/// Reads `name]`, `name "subsection"]` or the older `name.subsection]`.
fn read_header(characters: &mut Peekable<Chars<'_>>) -> Section {
    let (name, mut subsection, mut is_quoted) = (read_name(characters), String::new(), false);
    characters.next_if_eq(&'.');
    while let Some(character) = characters.next() {
        match character {
            '\n' => break,
            ']' if !is_quoted => break,
            ' ' | '\t' if !is_quoted => {}
            '"' => is_quoted = !is_quoted,
            '\\' => subsection.extend(characters.next()),
            _ => subsection.push(character),
        }
    }
    Section { name, subsection: Some(subsection).filter(|subsection| !subsection.is_empty()) }
}

/// Reads to the end of the line, and on through each that ends in a backslash.
fn read_value(characters: &mut Peekable<Chars<'_>>) -> String {
    let (mut value, mut is_quoted) = (String::new(), false);
    while let Some(character) = characters.next() {
        match character {
            '\n' => break,
            '#' | ';' if !is_quoted => {
                characters.find(|&c| c == '\n');
                break;
            }
            '"' => is_quoted = !is_quoted,
            '\\' => match characters.next() {
                Some('\n') => {}
                Some('n') => value.push('\n'),
                Some('t') => value.push('\t'),
                other => value.extend(other),
            },
            _ => value.push(character),
        }
    }
    value.trim().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_allowed_settings_are_shown_and_no_address_has_a_login() {
        let text = r##"# made-up
[Core] bare = false ; made-up
    sparseCheckout
    sshCommand = ssh \
        filemode = made-up
[url "https://user:made-up@example.invalid/]"]
    insteadOf = https://example.invalid/
[remote "origin"]
    url = "https://user:made@up/@example.invalid/a.git?token=made-up"
    pushurl = git@example.invalid:a.git
    url = ext::helper made-up
    url = user:made-up@example.invalid:a.git
[remote "https://made-up@example.invalid"]
    promisor = true
[branch.main]
    remote = https://made-up@example.invalid/a.git
[user]
    name = "A \"#1\""
    password = made-up
"##;
        let shown = "[core]\n\tbare = false\n\tsparsecheckout = true\n\
                     [remote \"origin\"]\n\turl = https://example.invalid/a.git\n\tpushurl = git@example.invalid:a.git\n\
                     \turl = example.invalid:a.git\n\
                     [branch \"main\"]\n\tremote = https://example.invalid/a.git\n\
                     [user]\n\tname = \"A \\\"#1\\\"\"\n";
        assert_eq!(allowed_part(text), shown);
    }
}
