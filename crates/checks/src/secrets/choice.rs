//! Tells secrets from settings. Masking `true`, a port or a folder of the project would make verdicts unreadable.

use gate_snapshot::Manifest;
use percent_encoding::percent_decode_str;
use std::net::IpAddr;
use std::path::Path;

/// Under a name such as `DB_PASSWORD`.
const SHORTEST_NAMED_SECRET: usize = 4;
const SHORTEST_SECRET: usize = 6;
/// A part of a URL that is this long may be a key, as in a webhook's address.
const SHORTEST_KEY_IN_URL: usize = 12;
/// Up to this length, letters alone are taken for a word.
const LONGEST_WORD: usize = 12;

const SECRET_NAME_ENDINGS: &[&str] = &[
    "KEY",
    "KEYS",
    "TOKEN",
    "PASS",
    "PASSWD",
    "PW",
    "PWD",
    "PHRASE",
    "PIN",
    "SALT",
    "AUTH",
    "CREDENTIALS",
    "CREDS",
    "SIG",
];
const QUALIFIERS: &[&str] =
    &["_PROD", "_DEV", "_TEST", "_STAGING", "_LIVE", "_OLD", "_NEW", "_HEADER", "_JSON"];
const SECRET_NAME_WORDS: &[&str] = &["SECRET", "PASSWORD"];
/// Settings, and the defaults that everybody knows.
const COMMON_VALUES: &str = "true false none null undefined enabled disabled default auto always never required \
    test tests testing development develop production staging integration local sandbox preview release \
    debug info warn warning error critical trace verbose silent console stdout stderr json text \
    localhost postgres postgresql mysql mariadb sqlite sqlite3 redis mongo mongodb memory :memory: database \
    root admin user guest password secret changeme example dummy fake mock token main master latest http https \
    utf-8 c.utf-8 en_us.utf-8";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    /// The contract names it, so it is a secret unless it clearly is none.
    Passed,
    /// Such a file has settings too.
    Dotenv,
    /// Says where the judging machine's packages come from. Only a login is secret.
    Registry,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Secret {
    pub text: String,
    /// Whether a piece of it gives something away. That of a URL may be just `localhost:5432`.
    pub has_secret_pieces: bool,
}

pub(super) struct Project<'a> {
    pub workspace: &'a Path,
    pub files: &'a Manifest,
}

impl Project<'_> {
    /// What is to be masked of one variable.
    pub fn secrets_in(&self, name: &str, value: &str, origin: Origin) -> Vec<Secret> {
        let (value, mut secrets) = (value.trim(), Vec::new());
        if let Some(url) = Url::parse(value) {
            for (name, part) in url.private_parts() {
                secrets.extend(self.secret(name, part, Origin::Dotenv));
                secrets.extend(self.secret(
                    name,
                    &percent_decode_str(part).decode_utf8_lossy(),
                    Origin::Dotenv,
                ));
            }
            if origin != Origin::Registry && !url.is_only_a_local_address() {
                secrets.push(Secret { text: value.to_owned(), has_secret_pieces: false });
            }
            return secrets;
        }
        secrets.extend(self.secret(name, value, origin));
        if value.contains('\n') {
            secrets.extend(value.lines().filter_map(|line| self.secret("", line.trim(), origin)));
        }
        // As in `host=db password=…`, or `Server=db;Password=…`.
        for (name, part) in value.split([' ', ';', '&']).filter_map(|pair| pair.split_once('=')) {
            if is_secret_name(name) {
                secrets.extend(self.secret(name, part, origin));
            }
        }
        // As in a list of keys, `Bearer TOKEN`, `user:password` or JSON.
        if (is_secret_name(name) || value.starts_with('{')) && !value.contains('\n') {
            let parts = value.split([',', ' ', ':', '"', '{', '}']);
            secrets.extend(parts.filter_map(|part| self.secret("", part, Origin::Dotenv)));
        }
        secrets
    }

    fn secret(&self, name: &str, value: &str, origin: Origin) -> Option<Secret> {
        let is_secret = if is_secret_name(name) {
            value.len() >= SHORTEST_NAMED_SECRET
        } else {
            match origin {
                Origin::Passed => value.len() >= SHORTEST_SECRET,
                Origin::Dotenv => value.len() >= SHORTEST_SECRET && !is_word_or_number(value),
                Origin::Registry => false,
            }
        };
        if !is_secret || is_common(value) || self.has_path_with(value) {
            return None;
        }
        Some(Secret { text: value.to_owned(), has_secret_pieces: true })
    }

    /// Whether `value` is whole names in the path of one of the project's files, which verdicts have to show.
    fn has_path_with(&self, value: &str) -> bool {
        let path = Path::new(value);
        if path.is_absolute() {
            return self.workspace.starts_with(path) || path.starts_with(self.workspace);
        }
        let names = value.trim_start_matches("./").trim_end_matches('/').as_bytes();
        self.files.paths().any(|file| has_names(file.as_bytes(), names))
    }
}

/// The last of `names` may lack its extension.
fn has_names(mut path: &[u8], names: &[u8]) -> bool {
    loop {
        if matches!(path.strip_prefix(names), Some([] | [b'/' | b'.', ..])) {
            return true;
        }
        let Some(slash) = path.iter().position(|&byte| byte == b'/') else { return false };
        path = &path[slash + 1..];
    }
}

fn is_secret_name(name: &str) -> bool {
    let name = name.to_uppercase();
    // As in `API_KEY_2`, `TOKEN_PROD` and `AUTH_HEADER`, but not in `AUTH_MODE` or `KEY_FILE`.
    let name = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_');
    let name = QUALIFIERS.iter().fold(name, |name, qualifier| name.trim_end_matches(qualifier));
    SECRET_NAME_ENDINGS.iter().any(|ending| name.ends_with(ending))
        || SECRET_NAME_WORDS.iter().any(|word| name.contains(word))
}

fn is_common(value: &str) -> bool {
    COMMON_VALUES.split_whitespace().any(|common| common.eq_ignore_ascii_case(value))
        || is_local_address(value)
        || !value.chars().any(char::is_alphanumeric)
}

fn is_word_or_number(value: &str) -> bool {
    let is_word = value.chars().skip(1).all(|c| c.is_ascii_lowercase())
        && value.starts_with(char::is_alphabetic);
    let is_number = value.chars().all(|c| c.is_ascii_digit() || c == '.');
    value.len() <= LONGEST_WORD && (is_word || is_number)
}

/// With or without a port.
fn is_local_address(text: &str) -> bool {
    let host = text
        .rsplit_once(':')
        .filter(|(_, port)| port.parse::<u16>().is_ok())
        .map_or(text, |(host, _)| host);
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost"
        || address.is_ok_and(|address| address.is_loopback() || address.is_unspecified())
}

/// Read loosely, since passwords often have characters that a URL may not.
struct Url<'a> {
    login: Option<&'a str>,
    host: &'a str,
    /// The path, the query and the fragment.
    rest: &'a str,
}

impl<'a> Url<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (scheme, after) = text.split_once("://")?;
        if text.contains(char::is_whitespace)
            || !scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.:".contains(c))
        {
            return None;
        }
        let (login, after) =
            after.rsplit_once('@').map_or((None, after), |(login, after)| (Some(login), after));
        let (host, rest) = after.split_at(after.find(['/', '?', ';']).unwrap_or(after.len()));
        Some(Self { login, host, rest })
    }

    fn is_only_a_local_address(&self) -> bool {
        self.login.is_none() && is_local_address(self.host) && self.rest.len() <= 1
    }

    /// Each with what stands for its name.
    fn private_parts(&self) -> Vec<(&'a str, &'a str)> {
        let mut parts = Vec::new();
        if let Some(login) = self.login {
            match login.split_once(':') {
                Some((user, password)) => parts.extend([("", user), ("password", password)]),
                None => parts.push(("", login)),
            }
        }
        for part in self.rest.split(['/', '?', '&', ';', '#']) {
            parts.push(part.split_once('=').unwrap_or(("", part)));
        }
        parts.retain(|(name, part)| is_secret_name(name) || part.len() >= SHORTEST_KEY_IN_URL);
        parts
    }
}
