//! Asks a service whether it is ready.

use gate_contract::{Preset, Service};
use gate_sandbox::Network;
use gate_verdict::wording;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

/// The time that one request gets, however near or far the deadline is.
const SHORTEST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// Enough for any status line. It also bounds how long a service can drip bytes.
const LONGEST_STATUS_LINE: u64 = 64;

/// What PostgreSQL logs of a probe that comes too soon. In a verdict it would look like a fault.
pub(crate) const ANSWER_TO_AN_EARLY_PROBE: &str = "FATAL:  the database system is starting up";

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
    service: &Service,
    deadline: Instant,
) -> io::Result<Readiness> {
    let Some(mut stream) = network.connect(port)? else { return Ok(Readiness::Closed) };
    stream.set_read_timeout(Some(
        deadline.saturating_duration_since(Instant::now()).clamp(SHORTEST_WAIT, LONGEST_WAIT),
    ))?;
    if service.preset == Some(Preset::Postgres) {
        return Ok(if accepts_a_login(&mut stream) { Readiness::Ready } else { Readiness::Silent });
    }
    let Some(path) = &service.ready else { return Ok(Readiness::Ready) };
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

/// PostgreSQL opens its port first, and refuses logins until it has started up.
fn accepts_a_login(stream: &mut TcpStream) -> bool {
    /// The message's length, the protocol's version 3.0, and the user.
    const LOGIN: &[u8] = b"\0\0\0\x17\0\x03\0\0user\0postgres\0\0";
    const GOODBYE: &[u8] = b"X\0\0\0\x04";
    const AUTHENTICATED: u8 = b'R';
    let mut answer = Vec::new();
    // Reading to the end leaves no session behind, and no complaint in the server's log.
    let asked = stream.write_all(&[LOGIN, GOODBYE].concat());
    let _ = asked.and_then(|()| stream.read_to_end(&mut answer));
    answer.first() == Some(&AUTHENTICATED)
}
