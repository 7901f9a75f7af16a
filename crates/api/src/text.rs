//! How every client words what the API gives it. A delivery's or a user's text passes through [`plain`].

use crate::v1::{Finding, Layer, Share};
use prost_types::Timestamp;

/// `text` with everything that could command a terminal, or reorder what is shown, spelled out.
pub fn plain(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.replace("\r\n", "\n").chars() {
        let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || character.is_control() && !matches!(character, '\n' | '\t') {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Like [`plain`], for a place where a line break could pass for the gate's own next line.
pub fn one_line(text: &str) -> String {
    plain(text.trim()).replace('\n', " ")
}

/// To the second, in UTC.
pub fn time(stamp: Option<Timestamp>) -> String {
    stamp.map(|stamp| Timestamp { nanos: 0, ..stamp }.to_string()).unwrap_or_default()
}

pub fn duration(milliseconds: u64) -> String {
    let seconds = milliseconds as f64 / 1000.0;
    match milliseconds {
        ..1000 => format!("{milliseconds} ms"),
        1000..600_000 => format!("{seconds:.1} s"),
        600_000..36_000_000 => format!("{:.0} min", seconds / 60.0),
        _ => format!("{:.0} h", seconds / 3600.0),
    }
}

impl Layer {
    pub fn subject(self) -> &'static str {
        match self {
            Self::L1 => "artifacts",
            Self::L2 => "static",
            Self::L3 => "tests",
            Self::L4 => "integration",
            Self::Unspecified => "",
        }
    }
}

impl crate::v1::Verdict {
    /// Then only the files and their syntax speak for the work.
    pub fn passed_without_tests(&self) -> bool {
        self.gate_status() == crate::v1::GateStatus::Passed
            && self.tests.is_none()
            && !self.passed_layers.contains(&Layer::L4.into())
    }
}

impl Finding {
    /// Its path, with its line if it has one.
    pub fn place(&self) -> Option<String> {
        let path = one_line(self.path.as_ref()?);
        Some(self.line.map_or_else(|| path.clone(), |line| format!("{path}:{line}")))
    }
}

impl Share {
    /// Only none is 0% and only all is 100%, since one escape in a thousand is not none.
    pub fn percent(&self) -> String {
        match self.rate.map(|rate| (rate * 100.0).round()) {
            None => "-".to_owned(),
            Some(0.0) if self.count > 0 => "<1%".to_owned(),
            Some(100.0) if self.count < self.of => ">99%".to_owned(),
            Some(percent) => format!("{percent}%"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_stay_text() {
        assert_eq!(
            plain("a\u{1b}[2Jb\rc\u{9b}\u{202e}\r\n\té"),
            "a\\u{1b}[2Jb\\rc\\u{9b}\\u{202e}\n\té"
        );
    }

    #[test]
    fn rounding_never_makes_some_into_none_or_all() {
        let percent =
            |count, of| Share { count, of, rate: Some(count as f64 / of as f64) }.percent();
        assert_eq!(
            [0, 1, 500, 999, 1000].map(|count| percent(count, 1000)),
            ["0%", "<1%", "50%", ">99%", "100%"]
        );
    }
}
