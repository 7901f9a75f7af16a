//! L4: the services start, and the contract's command passes against them.

use crate::lock::CommandClaims;
use crate::reach::Reach;
use crate::run::Run;
use gate_contract::{Integration, Layer};
use gate_ecosystem::Strictness;
use gate_exec::{EVIDENCE_LINES, Services, describe_end, with_ports_by_hand};
use gate_sandbox::{End, Finished, Loopback, Network};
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

    let loopback = if run.task_spec.contract.sandbox.network {
        None
    } else {
        Loopback::new(executor.sandbox()?)?
    };
    let mut services = Services::new(
        executor,
        integration,
        loopback.as_ref().map_or(Network::Host, Network::Shared),
    )?;
    let started = services.start();
    let command = match &started {
        Ok(()) => {
            run.step(Layer::L4, "running the integration command");
            let running =
                executor.sandbox()?.start(&services.job(&judge_mounts, &integration.command))?;
            let finished = running.wait_while(
                integration.time_limit().duration(),
                executor.cancel(),
                || services.watch(),
            )?;
            executor.log("integration command", &finished);
            Some(finished)
        }
        Err(_) => None,
    };
    let stopped = services.stop()?;

    let sections = command.iter().map(|finished| ("command".to_owned(), finished));
    let sections = sections
        .chain(stopped.iter().map(|(name, finished)| (format!("service {name}"), finished)));
    let evidence = sections
        .map(|(title, finished)| evidence_section(&title, finished))
        .collect::<Vec<_>>()
        .join("\n");
    match judge(run, integration, started, command.as_ref(), &stopped) {
        Err(Stop::Rejected(rejection)) => {
            Err(supplied.explain(rejection.with_evidence(evidence).into()))
        }
        result => result.map(|()| Some(wording::count(stopped.len(), "service"))),
    }
}

fn judge(
    run: &Run<'_>,
    integration: &Integration,
    started: Checked,
    command: Option<&Finished>,
    services: &[(&str, Finished)],
) -> Checked {
    let limit = integration.time_limit();
    for (name, finished) in services {
        let line = &integration.services[*name].command;
        run.executor.check_command(line, finished)?;
        // The command may have asked a service to shut down.
        if finished.end == End::Stopped || finished.end == End::Exited(0) && command.is_some() {
            continue;
        }
        let when = if command.is_some() {
            "while the command ran"
        } else {
            "before the command could start"
        };
        let advice = match finished.end {
            End::Exited(0) => "It must stay in the foreground and keep serving.".to_owned(),
            _ => format!("Fix the crash. Its last line was: {}", finished.output.last_lines(1)),
        };
        let reason = format!("the service `{name}` {} {when}", describe_end(finished.end, limit));
        let advice = format!("{}.", advice.trim_end_matches('.'));
        return Err(Rejection::new(Code::ServiceExited, reason, advice)
            .reproduced_by(with_ports_by_hand(integration, line))
            .into());
    }
    started?;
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
    let lines =
        integration.services.values().map(|service| format!("{} & sleep 1;", service.command));
    let reproduce = with_ports_by_hand(
        integration,
        &lines.chain([integration.command.clone()]).collect::<Vec<_>>().join(" "),
    );
    Err(Rejection::new(code, reason, advice).reproduced_by(reproduce).into())
}

fn evidence_section(title: &str, finished: &Finished) -> String {
    let lines = finished.output.last_lines(EVIDENCE_LINES);
    format!("--- {title} ---\n{}", if lines.is_empty() { "(no output)" } else { &lines })
}
