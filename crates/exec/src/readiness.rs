use gate_sandbox::Network;
use gate_verdict::wording;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::time::{Duration, Instant};

/// The time that one request gets, however near or far the deadline is.
const SHORTEST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// Enough for any status line. It also bounds how long a service can drip bytes.
const LONGEST_STATUS_LINE: u64 = 64;

pub(crate) enum Readiness {
    Ready,
    Closed,
    /// The port is open, and the request got no answer.
    Silent,
    /// With this status, which is not one of success.
    Answered(String),
}

pub(crate) fn probe(
    network: Network<'_>,
    port: u16,
    path: Option<&str>,
    deadline: Instant,
) -> io::Result<Readiness> {
    let Some(mut stream) = network.connect(port)? else { return Ok(Readiness::Closed) };
    let Some(path) = path else { return Ok(Readiness::Ready) };
    stream.set_read_timeout(Some(
        deadline.saturating_duration_since(Instant::now()).clamp(SHORTEST_WAIT, LONGEST_WAIT),
    ))?;
    let request =
        format!("GET {path} HTTP/1.1\r\nHost: localhost:{port}\r\nConnection: close\r\n\r\n");
    let mut line = Vec::new();
    let mut reader = BufReader::new(stream.try_clone()?);
    let asked = stream
        .write_all(request.as_bytes())
        .and_then(|()| reader.by_ref().take(LONGEST_STATUS_LINE).read_until(b'\n', &mut line));
    if !matches!(asked, Ok(1..)) {
        return Ok(Readiness::Silent);
    }
    // Hanging up on the rest would put a broken pipe into the service's log.
    stream.set_read_timeout(Some(SHORTEST_WAIT))?;
    for _ in 0..16 {
        if !matches!(reader.read(&mut [0; 8192]), Ok(1..)) {
            break;
        }
    }
    let line = String::from_utf8_lossy(&line);
    let status =
        line.strip_prefix("HTTP/").and_then(|rest| rest.split_once(' ')).map(|(_, status)| status);
    Ok(match status {
        Some(status) if status.starts_with(['2', '3']) => Readiness::Ready,
        Some(status) => Readiness::Answered(wording::first_line(status)),
        None => Readiness::Answered("something that is not HTTP".to_owned()),
    })
}
