//! What bubblewrap reports on its status pipe.

use std::io::BufRead;

/// Reads bubblewrap's status lines up to the one that has `field`.
pub(crate) fn read_status(status: &mut impl BufRead, field: &str) -> Option<i32> {
    let mut records = status.lines().map_while(Result::ok);
    records.find_map(|line| {
        serde_json::from_str::<serde_json::Value>(&line).ok()?[field].as_i64()?.try_into().ok()
    })
}
