//! Times and labels as people type them, on the command line and on the board.

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

/// A length of time before now, such as `7d`, or a date or a time, which is UTC unless it says otherwise.
pub fn parse_time(text: &str) -> Result<SystemTime, String> {
    let ago = humantime::parse_duration(text.trim().to_lowercase().trim_end_matches(" ago")).ok();
    let date = || SystemTime::try_from(text.trim().parse::<prost_types::Timestamp>().ok()?).ok();
    let time =
        ago.map(|ago| SystemTime::now().checked_sub(ago).unwrap_or(UNIX_EPOCH)).or_else(date);
    time.map(|time| time.max(UNIX_EPOCH))
        .ok_or_else(|| format!("{text:?} is no time. Write how long ago, as in 90m, 24h or 7d, or a date, as in 2027-01-31 or 2027-01-31T09:30:00Z"))
}

/// Each of `pairs` is `KEY=VALUE`.
pub fn parse_labels<'a>(
    pairs: impl IntoIterator<Item = &'a str>,
) -> Result<BTreeMap<String, String>, String> {
    let mut labels = BTreeMap::new();
    for pair in pairs {
        let (key, value) = pair
            .split_once('=')
            .ok_or_else(|| format!("{pair:?} is no label. Write KEY=VALUE, as in agent=claude"))?;
        if labels.insert(key.trim().to_owned(), value.trim().to_owned()).is_some() {
            return Err(format!("the label {key:?} is given twice"));
        }
    }
    Ok(labels)
}
