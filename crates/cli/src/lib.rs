//! The two programs: `gate`, the client, and `gate-runner`, the daemon.

mod arguments;
mod command_line;
mod commands;
mod exit;
mod init;
mod local;
mod render;
mod reports;
mod runner;
mod selftest;
mod signals;

pub use runner::runner_main;

use clap::Parser;
use command_line::Arguments;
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
    let exit = command_line::run(arguments.command, printer).unwrap_or_else(|failure| {
        printer.failure(&failure);
        failure.exit
    });
    ExitCode::from(exit as u8)
}
