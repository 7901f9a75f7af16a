//! L4: the services start, and the contract's command passes against them.

use crate::lock::CommandClaims;
use crate::reach::Reach;
use crate::run::Run;
use gate_contract::{Integration, Layer};
use gate_ecosystem::Strictness;
use gate_exec::{ServiceNetwork, Services, TreeView, describe_end};
use gate_sandbox::{End, Finished};
use gate_snapshot::RelPath;
use gate_verdict::{Checked, Code, GateError, Note, Rejection, Stop, reject_each, wording};

pub(crate) fn check(run: &Run<'_>) -> Checked<Option<String>> {
    let Some(integration) = &run.task_spec.contract.integration else { return Ok(None) };
    run.step(Layer::L4, "checking the lock");
    let executor = &run.executor;
    let claims = CommandClaims::new(
        run.task_spec,
        run.languages,
        "the integration command",
        &integration.command,
        &integration.lock,
    );
    let supplied = claims.apply(run, Strictness::Locked)?;
    supplied.report(run, Code::CheckEdited);
    run.check_packages()?;
    let judge_mounts = executor.prepared(&supplied.tree_view)?;
    let is_locked = |path: &RelPath| claims.locks(path) && !run.task_spec.unlocks(path);
    let rewritten = judge_mounts
        .prepared
        .iter()
        .filter(|path| run.was_there(path) && is_locked(path))
        .map(|path| {
            let note = Note::new(
                Code::LockedFileWritten,
                format!("the prepare command wrote to {path}, which is locked"),
            );
            (note.at(path, None), "Undo whatever makes the prepare command write there.".to_owned())
        });
    reject_each(rewritten.collect())?;

    let (limit, delivery) = (integration.time_limit(), TreeView::delivery());
    let network = ServiceNetwork::new(executor, run.task_spec.contract.all_services())?;
    let mut services = Services::start(executor, &network, &delivery, Layer::L4, limit)?;
    let mut command = None;
    if services.are_ready() {
        run.step(Layer::L4, "running the integration command");
        let mut job = executor.job_beside_services(Layer::L4, &judge_mounts, &integration.command);
        network.connect(&mut job);
        command = Some(services.run(Some("integration command"), &job, limit)?);
    }
    let stopped = services.stop()?;
    for (title, finished) in stopped.outputs() {
        executor.log(&title, finished);
    }

    let command = command.as_ref();
    let result = stopped.check("the command", command);
    let result = result
        .and_then(|()| stopped.with_evidence(judge(run, integration, &network, command), command));
    match result {
        Err(stop @ Stop::Rejected(_)) => Err(supplied.explain(stop)),
        result => result.map(|()| Some(wording::count(stopped.outputs().count(), "service"))),
    }
}

fn judge(
    run: &Run<'_>,
    integration: &Integration,
    network: &ServiceNetwork<'_>,
    command: Option<&Finished>,
) -> Checked {
    let limit = integration.time_limit();
    let command =
        command.ok_or_else(|| GateError::internal("the integration command did not run"))?;
    run.executor.check_command(&integration.command, command)?;
    let (code, advice) = match command.end {
        End::Exited(0) => return Ok(()),
        End::TimedOut => (
            Code::IntegrationTimeout,
            "Something that it waits for never answers. The evidence shows how far it got.",
        ),
        _ if run.executor.has_installed_the_project() => (
            Code::IntegrationFailed,
            "Change the code so that it passes. It gets the project as `environment.setup` installs it, without any file that the package leaves out.",
        ),
        _ => (Code::IntegrationFailed, "Change the code so that it passes."),
    };
    let named =
        Reach::of(run.languages, &integration.command, run.snapshot, &run.task_spec.workspace);
    let is_missed = |script: &&RelPath| {
        !run.was_there(script)
            && !run.task_spec.names_as_artifact(script)
            && command.output.last_lines(5).contains(script.name().as_ref() as &str)
    };
    let advice = named.scripts_and_tests().find(is_missed).map_or(advice.to_owned(), |script| format!("{script} is new, and a script that judges the work must be there before it. Dispute the task: the contract must name it as an artifact, or a person must relock it."));
    let last_line = command.output.last_lines(1);
    let last_words = if last_line.is_empty() { String::new() } else { format!(": {last_line}") };
    let reason = format!(
        "`{}` {}{last_words}",
        wording::first_line(&integration.command),
        describe_end(command.end, limit)
    );
    let services = run.task_spec.contract.all_services().into_values();
    let commands = services.filter(|service| service.preset.is_none());
    let starts: String = commands.map(|it| format!("{} & sleep 1; ", it.command)).collect();
    let reproduce = network.by_hand(&(starts + &integration.command));
    Err(Rejection::new(code, reason, advice).reproduced_by(reproduce).into())
}
