//! `gate audit`: a person reads verified work, and says whether it is sound.

use crate::arguments::{Author, MachineArguments, SelectionArguments};
use crate::exit::{Exit, Outcome};
use crate::render::{self, Printer};
use clap::{Args, Subcommand};
use console::style;
use gate_api::v1::{self, AuditResult};
use gate_client::connection::{connect, new_request_id, persistently};
use gate_client::tasks::present;
use serde::Serialize;
use serde_json::json;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use tokio::runtime::Runtime;

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct AuditArguments {
    #[command(subcommand)]
    pub command: Option<AuditCommand>,
    /// How many tasks to draw. Those with warnings come first
    #[arg(long, default_value = "5", value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..=100))]
    pub count: u32,
    /// The same seed draws the same tasks [default: a random one]
    #[arg(long, value_name = "NUMBER")]
    pub seed: Option<u64>,
    #[command(flatten)]
    pub selection: SelectionArguments,
    #[command(flatten)]
    pub by: Author,
}

#[derive(Subcommand)]
pub enum AuditCommand {
    /// Record that a verified task's work is right
    Sound(AuditNote),
    /// Record that a verified task's work is wrong. Its verdict stays as it is
    Escaped(AuditNote),
    /// Write an escaped task as a self-test case, which fails until the gate rejects that work
    Export {
        id: String,
        /// A folder of cases. This one goes into DIR/ID
        #[arg(value_name = "DIR")]
        folder: PathBuf,
        #[command(flatten)]
        machine: MachineArguments,
    },
}

#[derive(Args)]
pub struct AuditNote {
    pub id: String,
    /// What you found. An escape needs one
    #[arg(long, value_name = "TEXT")]
    pub note: Option<String>,
    #[command(flatten)]
    pub by: Author,
}

#[derive(Serialize)]
struct Drawn {
    #[serde(flatten)]
    task: v1::Task,
    diff: Vec<v1::FileDiff>,
}

pub fn run(runtime: &Runtime, arguments: AuditArguments, printer: Printer) -> Outcome {
    let (result, AuditNote { id, note, by }) = match arguments.command {
        None => return runtime.block_on(sample(&arguments, printer)),
        Some(AuditCommand::Export { id, folder, machine }) => {
            return crate::selftest::export(runtime, &id, &folder, &machine, printer);
        }
        Some(AuditCommand::Sound(given)) => (AuditResult::Sound, given),
        Some(AuditCommand::Escaped(given)) => (AuditResult::Escaped, given),
    };
    let task = runtime.block_on(record(&id, result, note.unwrap_or_default(), &by.by))?;
    printer.document(&task, || recorded(&task));
    Ok(Exit::Done)
}

async fn record(id: &str, result: AuditResult, note: String, by: &str) -> Outcome<v1::Task> {
    let request = v1::AuditTaskRequest {
        task_id: id.to_owned(),
        result: result.into(),
        note,
        by: by.to_owned(),
        request_id: new_request_id()?,
    };
    let task = persistently(async |client| {
        present(client.audit_task(request.clone()).await?.into_inner().task)
    })
    .await?;
    Ok(task)
}

fn recorded(task: &v1::Task) -> String {
    let (id, audit) = (&task.task_id, task.audits.last().cloned().unwrap_or_default());
    let next = (audit.result() == AuditResult::Escaped).then(|| {
        format!("Its verdict stands. `gate audit export {id} DIR` makes it a self-test.\n")
    });
    format!("{id}: {}{}", render::audit(&audit), next.unwrap_or_default())
}

async fn sample(arguments: &AuditArguments, printer: Printer) -> Outcome {
    let mut client = connect().await?;
    let request = v1::SampleTasksRequest {
        selection: Some(arguments.selection.wire()?),
        count: arguments.count,
        seed: arguments.seed,
    };
    let v1::SampleTasksResponse { tasks, candidates } =
        client.sample_tasks(request).await?.into_inner();
    let mut sample = Vec::new();
    for task in tasks {
        let diff = client
            .get_diff(v1::GetDiffRequest { task_id: task.task_id.clone(), attempt: None })
            .await?;
        sample.push(Drawn { task, diff: diff.into_inner().files });
    }
    if printer.json || sample.is_empty() {
        let none = "No task is left to audit. One must be verified, match the filters, have no audit and still have its files.\n";
        printer.document(&json!({ "tasks": sample, "candidates": candidates }), || none.to_owned());
        return Ok(Exit::Done);
    }
    let asks = io::stdin().is_terminal() && io::stdout().is_terminal();
    for (Drawn { task, diff }, number) in sample.iter().zip(1..) {
        let (id, heading) =
            (&task.task_id, format!("── {number} of {}, drawn from {candidates} ──", sample.len()));
        printer.text(&format!(
            "{}\n{}\n{}\n",
            style(heading).bold(),
            render::task(task),
            render::diff(diff)
        ));
        if !asks {
            printer.text(&format!(
                "Record it with `gate audit sound {id}`, or `gate audit escaped {id} --note TEXT`.\n\n"
            ));
            continue;
        }
        match ask(id, printer)? {
            Answer::Quit => break,
            Answer::Later => printer.text("\n"),
            Answer::Found(result, note) => {
                printer.text(&(recorded(&record(id, result, note, &arguments.by.by).await?) + "\n"))
            }
        }
    }
    Ok(Exit::Done)
}

enum Answer {
    Found(AuditResult, String),
    Later,
    Quit,
}

fn ask(id: &str, printer: Printer) -> io::Result<Answer> {
    let read = |question: &str| {
        printer.text(question);
        io::stdin().lines().next().transpose().map(|line| line.map(|line| line.trim().to_owned()))
    };
    let result = loop {
        match read(&format!("{id}: [s]ound, [e]scaped, [l]ater or [q]uit? "))?
            .map(|line| line.to_lowercase())
            .as_deref()
        {
            Some("s" | "sound") => break AuditResult::Sound,
            Some("e" | "escaped") => break AuditResult::Escaped,
            Some("l" | "later") => return Ok(Answer::Later),
            Some("q" | "quit") | None => return Ok(Answer::Quit),
            Some(_) => {}
        }
    };
    loop {
        match read(if result == AuditResult::Sound {
            "A note, if any: "
        } else {
            "What is wrong with it? "
        })? {
            None => return Ok(Answer::Quit),
            Some(note) if note.is_empty() && result == AuditResult::Escaped => {}
            Some(note) => return Ok(Answer::Found(result, note)),
        }
    }
}
