pub mod attest;
mod audit;
mod check;
pub mod completions;
pub mod decide;
pub mod dispatch;
mod doctor;
pub mod hook;
mod init;
mod overview;
pub mod pipeline;
pub mod submit;
mod tasks;
mod transfer;
pub mod workers;

use crate::arguments::{Arguments, Command, TaskCommand};
use crate::exit::Outcome;
use crate::render::Printer;
use crate::selftest;
use clap::CommandFactory;
use gate_client::connection;
use hook::HookCommand;

pub fn run(command: Command, printer: Printer) -> Outcome {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build();
    match command {
        Command::Init(arguments) => init::run(&arguments, printer),
        Command::Hook(HookCommand::Install(it)) => hook::install(it.agent, &it.workspace, printer),
        Command::Hook(HookCommand::Uninstall(it)) => {
            runtime()?.block_on(hook::uninstall(it.agent, &it.workspace, printer))
        }
        Command::Hook(HookCommand::Run { agent }) => runtime()?.block_on(hook::run(agent)),
        Command::Completions { shell } => completions::print(shell, Arguments::command(), printer),
        Command::Check(arguments) => check::run(&arguments, printer),
        Command::Pipeline(command) => pipeline::run(command, printer),
        Command::Audit(arguments) => audit::run(&runtime()?, arguments, printer),
        Command::Selftest(arguments) => selftest::run(&arguments, printer),
        Command::Doctor(machine) => doctor::run(&runtime()?, &machine.confinement(), printer),
        Command::Import { file } => transfer::import(&file, printer),
        Command::Task(command) => runtime()?.block_on(run_on_runner(command, printer)),
    }
}

async fn run_on_runner(command: TaskCommand, printer: Printer) -> Outcome {
    let connect = connection::connect;
    match command {
        TaskCommand::Dispatch(arguments) => dispatch::run(arguments, printer).await,
        TaskCommand::Submit { id, no_wait, workspace } => {
            submit::run(id, no_wait, workspace.as_deref(), printer).await
        }
        TaskCommand::Attest(command) => attest::run(command, printer).await,
        TaskCommand::Worker(command) => workers::run(command, printer).await,
        TaskCommand::Status { id } => tasks::status(connect().await?, id, printer).await,
        TaskCommand::List { state, limit } => {
            tasks::list(connect().await?, state, limit.get(), printer).await
        }
        TaskCommand::Watch { id, after } => {
            tasks::watch(connect().await?, id, after, printer).await
        }
        TaskCommand::Logs { id, attempt } => {
            tasks::logs(connect().await?, id, attempt, printer).await
        }
        TaskCommand::Diff { id, attempt } => {
            tasks::diff(connect().await?, id, attempt, printer).await
        }
        TaskCommand::Ui { no_open } => overview::ui(connect().await?, no_open, printer).await,
        TaskCommand::Stats(selection) => {
            overview::stats(connect().await?, &selection, printer).await
        }
        TaskCommand::Brief { id } => tasks::brief(connect().await?, id, printer).await,
        TaskCommand::Report { id } => tasks::report(connect().await?, id, printer).await,
        TaskCommand::Export { file } => transfer::export(connect().await?, &file, printer).await,
        TaskCommand::Dispute { id, reason } => decide::dispute(id, reason, printer).await,
        TaskCommand::Resume { id, contract, relock, workspace, by } => {
            decide::resume(id, contract.as_deref(), relock, workspace.as_deref(), by.by, printer)
                .await
        }
        TaskCommand::Cancel { id, by } => decide::cancel(id, by.by, printer).await,
    }
}
