//! Runs a command to a time limit, such that nothing of it outlives its turn, or this process.

use crate::checkpoint::{TICK, random_name};
use crate::error::{Outcome, Trouble};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

/// `EX_TEMPFAIL`.
const TRY_AGAIN: i32 = 75;
const TAIL_BYTES: u64 = 2000;
const TAIL_LINES: usize = 8;
/// How programs say that their trouble may pass. This only chooses between trying again and escalating.
const TRANSIENT_SIGNS: &[&str] = &[
    "rate limit",
    "rate_limit",
    "ratelimit",
    "too many requests",
    "overloaded",
    "resource_exhausted",
    "service unavailable",
    "bad gateway",
    "gateway timeout",
    "temporarily",
    "temporary failure",
    "try again",
    "timed out",
    "could not resolve",
    "connection reset",
    "connection refused",
    "connection error",
    "error connecting",
    "failed to connect",
    "network is unreachable",
    "network error",
    "hung up unexpectedly",
    "stream disconnected",
    "econnreset",
    "econnrefused",
    "etimedout",
    "enotfound",
    "eai_again",
];
const TRANSIENT_STATUSES: &[&str] = &["429", "502", "503", "504", "529"];

/// Leads the command's process group. When its input ends, as it also does if this process is killed, it ends that
/// group, and each process that has left the group but still has the mark among its variables.
const WATCHER: &str = r#"
read -r word; [ "$word" = spare ] && exit
for round in 1 2 3; do
    marked=$(grep -lsFxz -- "$1" /proc/[0-9]*/environ | cut -d / -f 3)
    [ -n "$marked" ] && kill -9 $marked || break
done
kill -9 0
"#;
const MARK: &str = "GATE_PIPELINE_STEP";

pub(crate) struct Supervision<'a> {
    /// What messages call the command.
    pub subject: &'a str,
    pub time_limit: Duration,
    pub cancel_request: Option<&'a Path>,
    /// Held until the command's processes are gone, so that a resumed run never meets them.
    pub lock: Option<&'a File>,
    /// What a command that succeeds has started may live on, as a deployed server must.
    pub spares_children: bool,
}

struct Watcher(Child);

impl Drop for Watcher {
    fn drop(&mut self) {
        // Waiting closes its input.
        let _ = self.0.wait();
    }
}

impl Supervision<'_> {
    /// Standard error goes to `log`, whose end explains a failure.
    pub fn run(&self, command: &mut Command, log: &File) -> Outcome {
        let (subject, step) = (self.subject, random_name()?);
        let mut watcher = Command::new("sh");
        watcher
            .args(["-c", WATCHER, "watcher", &format!("{MARK}={step}")])
            .current_dir("/")
            .process_group(0);
        let lock = match self.lock {
            Some(lock) => Stdio::from(lock.try_clone()?),
            None => Stdio::null(),
        };
        let mut watcher =
            Watcher(watcher.stdin(Stdio::piped()).stdout(lock).stderr(Stdio::null()).spawn()?);
        command.env(MARK, step).process_group(watcher.0.id() as i32).stderr(log.try_clone()?);
        let program = command.get_program().to_string_lossy().into_owned();
        let mut child = command.spawn().map_err(|error| {
            Trouble::Fatal(format!("can't run `{program}`: {error}. Is it installed?"))
        })?;

        let ended = self.wait(&mut child);
        if self.spares_children
            && ended.as_ref().is_ok_and(ExitStatus::success)
            && let Some(input) = &mut watcher.0.stdin
        {
            input.write_all(b"spare\n")?;
        }
        drop(watcher);
        let _ = child.kill().and_then(|()| child.wait());
        let status = ended?;
        if status.success() {
            return Ok(());
        }
        let words = tail(log)?;
        let message = format!(
            "{subject} ended with {status}{}{words}",
            if words.is_empty() { "" } else { ":\n" }
        );
        Err(if status.code() == Some(TRY_AGAIN) || is_transient(&words) {
            Trouble::Transient(message)
        } else {
            Trouble::Fatal(message)
        })
    }

    fn wait(&self, child: &mut Child) -> Outcome<ExitStatus> {
        let started = Instant::now();
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            if self.cancel_request.is_some_and(Path::exists) {
                return Err(Trouble::Cancelled);
            }
            if started.elapsed() > self.time_limit {
                let limit = humantime::format_duration(self.time_limit);
                return Err(Trouble::Fatal(format!(
                    "{} was ended at its time limit of {limit}",
                    self.subject
                )));
            }
            std::thread::sleep(TICK);
        }
    }

    /// Returns standard output.
    pub fn capture(&self, command: &mut Command, input: &str) -> Outcome<String> {
        let (mut output, log) = (tempfile::tempfile()?, tempfile::tempfile()?);
        self.run(command.stdin(as_file(input)?).stdout(output.try_clone()?), &log)?;
        output.rewind()?;
        Ok(io::read_to_string(output)?.trim().to_owned())
    }
}

/// For standard input. Unlike a pipe, it never makes the writer wait.
pub(crate) fn as_file(text: &str) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    file.write_all(text.as_bytes()).and_then(|()| file.rewind()).map(|()| file)
}

fn tail(mut log: &File) -> io::Result<String> {
    let mut bytes = Vec::new();
    log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
    log.take(TAIL_BYTES).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    Ok(lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n"))
}

fn is_transient(words: &str) -> bool {
    let words = words.to_lowercase();
    let has_status = |status| {
        ["http ", "error: ", "error ", "status ", "status: "]
            .iter()
            .any(|lead| words.contains(&format!("{lead}{status}")))
    };
    TRANSIENT_SIGNS.iter().any(|sign| words.contains(sign))
        || TRANSIENT_STATUSES.iter().any(has_status)
}
