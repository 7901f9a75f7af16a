//! The ways in which a secret shows in output: escaped, encoded, or cut short.

use super::choice::Secret;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use std::collections::BTreeSet;
use std::fmt::Write;

/// Any piece of a secret that has this many bytes is masked.
const PIECE: usize = 12;
/// So is a start or an end of this many, where a mark shows that the rest was cut off.
const SHORTEST_STUB: usize = 4;
const CUT_MARKS: [&str; 2] = ["...", "…"];
/// A longer secret is searched for by pieces that lie end to end, since each piece costs memory.
const MOST_OVERLAPPING_PIECES: usize = 512;
const SHORTEST_ENCODED: usize = 8;

/// Every text whose presence gives away some of `secret`.
pub(super) fn patterns(secret: &Secret) -> Vec<Vec<u8>> {
    let (text, mut patterns) = (&secret.text, Vec::new());
    for spelling in escaped(text) {
        if secret.has_secret_pieces {
            patterns.extend(pieces(spelling.as_bytes()));
            patterns.extend(stubs(spelling.as_bytes()));
        } else {
            patterns.push(spelling.into_bytes());
        }
    }
    for spelling in encoded(text.as_bytes()) {
        patterns.extend(pieces(spelling.as_bytes()));
    }
    patterns
}

fn pieces(text: &[u8]) -> Vec<Vec<u8>> {
    if text.len() <= PIECE {
        return vec![text.to_vec()];
    }
    let step = if text.len() <= MOST_OVERLAPPING_PIECES { 1 } else { PIECE };
    let pieces = text.windows(PIECE).step_by(step).chain([&text[text.len() - PIECE..]]);
    // Rows of dashes or blanks are in every report.
    let has_content =
        |piece: &&[u8]| piece.iter().any(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii());
    pieces.filter(has_content).map(<[u8]>::to_vec).collect()
}

fn stubs(text: &[u8]) -> Vec<Vec<u8>> {
    let mut stubs = Vec::new();
    for length in SHORTEST_STUB..PIECE.min(text.len()) {
        for mark in CUT_MARKS.map(str::as_bytes) {
            stubs.push([&text[..length], mark].concat());
            stubs.push([mark, &text[text.len() - length..]].concat());
        }
    }
    stubs
}

/// As it is, and as programs write it in strings, markup, shell lines and URLs.
fn escaped(text: &str) -> BTreeSet<String> {
    let mut spellings = BTreeSet::from([text.to_owned(), text.replace('\'', r"'\''")]);
    for quote in ['"', '\''] {
        for non_ascii in [NonAscii::Kept, NonAscii::Utf16, NonAscii::Bytes, NonAscii::Latin1] {
            let once = in_string(text, quote, non_ascii);
            spellings.extend([in_string(&once, quote, non_ascii), once]);
        }
    }
    let markup = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    spellings.extend([markup.replace('"', "&quot;"), markup]);
    // Libraries disagree on what needs no escape.
    for kept in ["-._~", "-._~/", "-._*", "-._~!*'()"] {
        let in_url = in_url(text, kept);
        spellings.extend([in_url.replace("%20", "+"), in_url]);
    }
    spellings
}

/// How a string literal has characters beyond ASCII.
#[derive(Clone, Copy)]
enum NonAscii {
    Kept,
    /// `\u00e9`, as in JSON.
    Utf16,
    /// `\xc3\xa9`, as in Python's bytes.
    Bytes,
    /// `\xe9`, as in pytest's ids.
    Latin1,
}

fn in_string(text: &str, quote: char, non_ascii: NonAscii) -> String {
    let mut literal = String::new();
    for character in text.chars() {
        match (character, non_ascii) {
            ('\n' | '\r' | '\t' | '\\', _) => literal.extend(character.escape_default()),
            _ if character == quote => literal.extend(['\\', quote]),
            (..='\u{7f}', _) | (_, NonAscii::Kept) => literal.push(character),
            (_, NonAscii::Bytes) => {
                literal += &character.to_string().as_bytes().escape_ascii().to_string()
            }
            (..='\u{ff}', NonAscii::Latin1) => {
                _ = write!(literal, "\\x{:02x}", u32::from(character))
            }
            _ => {
                for unit in character.encode_utf16(&mut [0; 2]) {
                    let _ = write!(literal, "\\u{unit:04x}");
                }
            }
        }
    }
    literal
}

fn in_url(text: &str, kept: &str) -> String {
    let mut encoded = String::new();
    for byte in text.bytes() {
        if byte.is_ascii_alphanumeric() || kept.as_bytes().contains(&byte) {
            encoded.push(char::from(byte));
        } else {
            encoded += percent_encoding::percent_encode_byte(byte);
        }
    }
    encoded
}

/// In hex and in base64, also inside a longer text such as `user:password`.
fn encoded(bytes: &[u8]) -> BTreeSet<String> {
    let mut spellings = BTreeSet::from([hex::encode(bytes), STANDARD.encode(bytes)]);
    for engine in [STANDARD_NO_PAD, URL_SAFE_NO_PAD] {
        for bytes_before in 0..3 {
            let text = engine.encode([&[0; 2][..bytes_before], bytes].concat());
            // A character has six bits, and those at the two ends may have some of a neighbour's.
            let own = (bytes_before * 8).div_ceil(6)..(bytes_before + bytes.len()) * 8 / 6;
            spellings.insert(text[own].to_owned());
        }
    }
    spellings.retain(|spelling| spelling.len() >= SHORTEST_ENCODED);
    spellings
}
