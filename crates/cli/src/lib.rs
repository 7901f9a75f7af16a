//! The two programs: `gate`, the client, and `gate-runner`, the daemon.

mod arguments;
mod commands;
mod exit;
mod local;
mod render;
mod reports;
mod runner;
mod selftest;

pub use runner::runner_main;

use arguments::Arguments;
use clap::Parser;
use exit::Failure;
use render::Printer;
use std::process::ExitCode;

pub fn client_main() -> ExitCode {
    let arguments = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(error) => {
            if error.use_stderr() && std::env::args_os().any(|argument| argument == "--json") {
                Printer { json: true }.failure_document(&Failure::usage(&error));
            }
            error.exit()
        }
    };
    let printer = Printer { json: arguments.json };
    let exit = commands::run(arguments.command, printer).unwrap_or_else(|failure| {
        printer.failure(&failure);
        failure.exit
    });
    ExitCode::from(exit as u8)
}

/// Completes on Ctrl-C or SIGTERM. The handlers are in place once this returns.
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
