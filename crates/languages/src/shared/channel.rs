//! The pipe over which the gate's own plugins report: one JSON event a line, behind a key that the first line fixes.

use gate_verdict::report::Report;
use serde::de::DeserializeOwned;

/// The events, and why the stream can't be trusted, if it can't.
pub(crate) fn read<Event: DeserializeOwned>(stream: Option<&[u8]>) -> (Vec<Event>, Option<String>) {
    let Some(stream) = stream else {
        return (Vec::new(), Report::too_large().ending.flaw().map(str::to_owned));
    };
    let text = String::from_utf8_lossy(stream);
    let key = text.split(' ').next().unwrap_or_default();
    // A last line without its end was cut off by a kill.
    let lines: Vec<&str> = text.split_inclusive('\n').filter(|line| line.ends_with('\n')).collect();
    let events: Vec<Event> =
        lines.iter().map_while(|line| serde_json::from_str(line.strip_prefix(key)?).ok()).collect();
    let flaw = (events.len() < lines.len()).then(|| Report::FORGED.to_owned());
    (events, flaw)
}
