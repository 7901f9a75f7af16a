//! `gate stats` and `gate ui`.

use crate::arguments::SelectionArguments;
use crate::exit::{Exit, Outcome};
use crate::render::{self, Printer};
use gate_api::{Client, v1};
use serde_json::json;
use std::io::IsTerminal;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

pub async fn stats(
    mut client: Client,
    selection: &SelectionArguments,
    printer: Printer,
) -> Outcome {
    let stats = client
        .get_stats(v1::GetStatsRequest { selection: Some(selection.wire()?) })
        .await?
        .into_inner();
    printer.document(&stats, || render::stats(&stats));
    Ok(Exit::Done)
}

pub async fn ui(mut client: Client, no_open: bool, printer: Printer) -> Outcome {
    let board = client.open_board(v1::OpenBoardRequest {}).await?.into_inner();
    printer.document(&json!({ "url": board.url, "metrics_url": board.metrics_url }), || {
        format!("{}\n", board.url)
    });
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let has_screen = std::io::stdout().is_terminal()
        && variable("DISPLAY").or(variable("WAYLAND_DISPLAY")).is_some();
    let browser = variable("BROWSER").or(has_screen.then(|| "xdg-open".to_owned()));
    if let Some(browser) = browser.filter(|_| !no_open && !printer.json) {
        let mut command = Command::new(&browser);
        command
            .arg(&board.one_time_url)
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        if let Err(error) = command.spawn() {
            printer.warning(&format!("can't run {browser}: {error}. Open the address yourself"));
        }
    }
    printer.aside(
        "The address holds until the runner stops. Whoever has it can read every task on this machine's runner.\n",
    );
    Ok(Exit::Done)
}
