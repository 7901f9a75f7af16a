//! Drains a pipe into bounded memory.

use std::collections::VecDeque;
use std::io::{self, PipeReader, Read};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::Duration;

/// The sandbox is dead by the time a pipe is collected. This bounds the wait should its end have got out somehow.
const DRAIN_LIMIT: Duration = Duration::from_secs(5);
pub(crate) const KEPT_HEAD: usize = 256 << 10;
pub(crate) const KEPT_TAIL: usize = 768 << 10;
const LONGEST_QUOTED_LINE: usize = 400;

/// The start and the end of what a command wrote.
#[derive(Clone, Debug, Default)]
pub struct Output {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    omitted: u64,
}

impl Output {
    pub fn text(&self) -> String {
        let gap = if self.omitted > 0 {
            format!("\n[{} bytes left out]\n", self.omitted)
        } else {
            String::new()
        };
        let bytes: Vec<u8> =
            self.head.iter().chain(gap.as_bytes()).chain(&self.tail).copied().collect();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// The last `count` lines, without colours and with overlong ones cut short.
    pub fn last_lines(&self, count: usize) -> String {
        let text = without_colours(&self.text());
        let shorten = |line: &str| match line.char_indices().nth(LONGEST_QUOTED_LINE) {
            Some((end, _)) => format!("{}…", &line[..end]),
            None => line.to_owned(),
        };
        let mut lines: Vec<String> =
            text.trim_end().lines().rev().take(count).map(shorten).collect();
        lines.reverse();
        lines.join("\n")
    }

    /// Adds to what was printed, within the same bounds.
    pub fn push(&mut self, bytes: &[u8]) {
        self.append(bytes, KEPT_HEAD, KEPT_TAIL);
    }

    /// Everything that was written, unless some had to be left out.
    pub(crate) fn into_whole(self) -> Option<Vec<u8>> {
        (self.omitted == 0 && self.tail.is_empty()).then_some(self.head)
    }

    fn append(&mut self, bytes: &[u8], head_limit: usize, tail_limit: usize) {
        let (for_head, for_tail) = bytes.split_at(bytes.len().min(head_limit - self.head.len()));
        self.head.extend(for_head);
        self.tail.extend(for_tail);
        let excess = self.tail.len().saturating_sub(tail_limit);
        self.tail.drain(..excess);
        self.omitted += excess as u64;
    }
}

/// Some tools colour their output even for a pipe.
fn without_colours(text: &str) -> String {
    let mut parts = text.split("\u{1b}[");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |plain, part| {
        match part.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';').strip_prefix('m') {
            Some(rest) => plain + rest,
            None => plain + "\u{1b}[" + part,
        }
    })
}

pub(crate) struct Drain {
    output: Arc<Mutex<Output>>,
    total: Arc<AtomicU64>,
    ended: mpsc::Receiver<()>,
}

impl Drain {
    pub fn start(mut pipe: PipeReader, head_limit: usize, tail_limit: usize) -> io::Result<Self> {
        let output = Arc::new(Mutex::new(Output::default()));
        let (open, ended) = mpsc::channel();
        let total = Arc::new(AtomicU64::new(0));
        let (shared, counter) = (Arc::clone(&output), Arc::clone(&total));
        std::thread::Builder::new().name("drain".to_owned()).spawn(move || {
            let _closes_at_the_end = open;
            let mut buffer = vec![0; 64 * 1024];
            loop {
                match pipe.read(&mut buffer) {
                    Ok(length @ 1..) => {
                        counter.fetch_add(length as u64, Ordering::Relaxed);
                        shared.lock().unwrap_or_else(PoisonError::into_inner).append(
                            &buffer[..length],
                            head_limit,
                            tail_limit,
                        );
                    }
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    _ => return,
                }
            }
        })?;
        Ok(Self { output, total, ended })
    }

    /// How many bytes have come so far.
    pub fn total(&self) -> u64 {
        self.total.load(Ordering::Relaxed)
    }

    pub fn collect(&self) -> Output {
        let _ = self.ended.recv_timeout(DRAIN_LIMIT);
        std::mem::take(&mut self.output.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
