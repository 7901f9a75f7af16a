use crate::exit::{Exit, Outcome};
use crate::render::{self, Printer, Spinner};
use gate_client::submit;
use std::path::Path;

pub async fn run(id: String, no_wait: bool, workspace: Option<&Path>, printer: Printer) -> Outcome {
    let spinner = Spinner::start("freezing the workspace");
    if no_wait {
        let (task, attempt) = submit::without_waiting(&id, workspace, &spinner).await?;
        drop(spinner);
        printer.document(&task, || {
            format!("{id}: attempt {attempt} submitted. `gate watch {id}` follows it.\n")
        });
        return Ok(Exit::Done);
    }
    let verdict = submit::and_wait(&id, workspace, &spinner).await?;
    drop(spinner);
    printer.document(&verdict, || render::verdict(&verdict));
    Ok(Exit::of(&verdict))
}
