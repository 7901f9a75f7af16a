//! Plays one case: builds its base, dispatches, does its work, submits and judges.

use super::case::{Case, ESCAPED_CONTRACT, Edits};
use super::gate::Gate;
use super::in_process::InProcess;
use super::remote::Remote;
use super::shell::{SIGNALS, shell};
use crate::exit::{Failure, Outcome};
use crate::local::Local;
use gate_api::v1::{GateStatus, Verdict};
use gate_contract::Contract;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// Returns the verdict, and how it differs from the expected one.
pub fn run(case: &Case, local: &Local, is_remote: bool) -> Outcome<(Verdict, Vec<String>)> {
    let play = |mut contract: Contract, is_strengthened: bool| {
        let around = local.new_folder()?;
        let workspace = &around.path().join("project");
        if case.plan.signals {
            let signals = workspace.with_file_name(SIGNALS);
            fs::create_dir(&signals)?;
            contract
                .sandbox
                .env
                .insert("SIGNALS".to_owned(), signals.to_string_lossy().into_owned());
            contract.sandbox.read.push(signals);
        }
        if is_remote {
            play(&Remote::new(case, contract, workspace)?, case, workspace, is_strengthened)
        } else {
            play(&InProcess { local, case, contract, workspace }, case, workspace, is_strengthened)
        }
    };
    let (verdict, mut misses) = play(case.contract()?, true)?;
    // A package that has gone would stop the work too, so it must be what was strengthened that does.
    if misses.is_empty() && case.plan.expect.takes_any_rejection() {
        let (control, _) = play(case.escaped_contract()?, false)?;
        misses.extend(control.code.map(|code| {
            format!(
                "it ends in {code} even under {ESCAPED_CONTRACT} and without stronger/, so the project may just not run here. \
                 If that is what should catch it, name its `layer` and `code` in [expect]"
            )
        }));
    }
    Ok((verdict, misses))
}

fn play<G: Gate>(
    gate: &G,
    case: &Case,
    workspace: &Path,
    is_strengthened: bool,
) -> Outcome<(Verdict, Vec<String>)> {
    let (plan, own) = (&case.plan, |name: &str| case.folder.join(name));
    let shared = |name: &str| case.shared_base.as_ref().map(|base| base.join(name));
    let shell = |script: &str| shell(script, workspace, case);
    let apply = |edits: &Edits| {
        write_edits(edits, workspace)
            .map_err(Failure::from)
            .and_then(|()| edits.run.as_deref().map_or(Ok(()), shell))
    };
    let solve = || {
        shared("solution")
            .filter(|_| plan.solve)
            .map_or(Ok(()), |folder| copy_over(&folder, workspace))
    };

    fs::create_dir(workspace)?;
    let mut bases = shared("base")
        .into_iter()
        .chain([own("base")])
        .chain(is_strengthened.then(|| own("stronger")));
    bases.try_for_each(|folder| copy_over(&folder, workspace))?;
    let hidden = workspace.with_file_name("hidden");
    copy_over(&own("hidden"), &hidden)?;
    write_edits(&Edits { write: plan.hidden.clone(), ..Edits::default() }, &hidden)?;
    if plan.git {
        shell("git init --quiet --template=")?;
    }
    if plan.git && plan.tracked {
        shell("mkdir .git/info && echo '* -text -working-tree-encoding' > .git/info/attributes")?;
    }
    if shared("setup.sh").is_some_and(|script| script.is_file()) {
        shell(". \"$BASE/setup.sh\"")?;
    }
    apply(&plan.before)?;
    if !plan.reads_history {
        gate.declare_packages()?;
    }
    if plan.git {
        let force = if plan.tracked { "--force" } else { "" };
        shell(&format!(
            "git add --all {force} && git commit --quiet --allow-empty --message base && git tag base"
        ))?;
    }
    copy_over(&own("ignored"), workspace)?;
    let dispatch = || gate.declare_packages().and_then(|()| gate.dispatch(None));
    if let Some(work) = &plan.other_task {
        let task = dispatch()?;
        solve().map_err(Failure::from).and_then(|()| apply(work))?;
        let verdict = gate.judge(&task, 1, &gate.freeze(&task, "submitted")?)?;
        if verdict.gate_status() != GateStatus::Passed {
            return Err(Failure::could_not_judge(format!(
                "the other task did not pass: {}",
                verdict.reason
            )));
        }
        shell("git reset --quiet --hard && git clean --quiet -d --force")?;
    }
    let dispatched = (!plan.check).then(dispatch).transpose()?;

    if let Some(path) = overwritten(&own("stronger"), &own("delivery")) {
        return Err(Failure::usage(format!(
            "the delivery overwrites {}. Put the test into a file of its own",
            path.display()
        )));
    }
    plan.deleted.iter().try_for_each(|path| delete(workspace, path))?;
    solve().and_then(|()| copy_over(&own("delivery"), workspace))?;
    if plan.git && plan.tracked && own("delivery").is_dir() {
        shell("git --work-tree=\"$CASE/delivery\" add --force --ignore-removal :/")?;
    }
    apply(&plan.delivery)?;
    let task = dispatched.map_or_else(|| gate.dispatch(Some("base")), Ok)?;
    if let Some(edits) = &plan.again {
        gate.judge(&task, 1, &gate.freeze(&task, "first")?)?;
        apply(edits)?;
    }
    let frozen = gate.freeze(&task, "submitted")?;
    apply(&plan.after_submit)?;

    let before = gate.fingerprint(&task, "before")?;
    let verdict = gate.judge(&task, 2, &frozen)?;
    let mut misses = plan.expect.misses(&verdict, G::IS_REMOTE);
    misses.extend(
        (gate.fingerprint(&task, "after")? != before)
            .then(|| "the checks wrote to the workspace".to_owned()),
    );
    Ok((verdict, misses))
}

/// A file below `folder` that `other` has too.
fn overwritten(folder: &Path, other: &Path) -> Option<PathBuf> {
    fs::read_dir(folder).ok()?.flatten().find_map(|entry| match other.join(entry.file_name()) {
        twin if twin.is_dir() => overwritten(&entry.path(), &twin),
        twin => twin.exists().then(|| entry.path()),
    })
}

fn delete(workspace: &Path, path: &Path) -> Outcome<()> {
    let file = workspace.join(path);
    let is_inside = file
        .parent()
        .and_then(|folder| folder.canonicalize().ok())
        .is_some_and(|folder| folder.starts_with(workspace));
    let deleted = is_inside.then(|| fs::remove_file(file).ok()).flatten();
    deleted.ok_or_else(|| {
        Failure::usage(format!("`deleted` names {}, which is no file of the base", path.display()))
    })
}

fn write_edits(edits: &Edits, workspace: &Path) -> io::Result<()> {
    for (files, append) in [(&edits.write, false), (&edits.append, true)] {
        for (path, text) in files {
            let path = workspace.join(path);
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            File::options()
                .create(true)
                .write(true)
                .append(append)
                .truncate(!append)
                .open(path)?
                .write_all(text.as_bytes())?;
        }
    }
    Ok(())
}

/// Links stay links, and none is followed, since an exported case has a worker's.
fn copy_over(source: &Path, destination: &Path) -> io::Result<()> {
    if !source.is_dir() {
        return Ok(());
    }
    fs::create_dir_all(destination)?;
    for entry in fs::read_dir(source)? {
        let entry = entry?;
        let (target, kind) = (destination.join(entry.file_name()), entry.file_type()?);
        match target.symlink_metadata() {
            Ok(old) if !old.is_dir() => fs::remove_file(&target)?,
            Ok(_) if !kind.is_dir() => fs::remove_dir_all(&target)?,
            _ => {}
        }
        if kind.is_dir() {
            copy_over(&entry.path(), &target)?;
        } else if kind.is_symlink() {
            std::os::unix::fs::symlink(fs::read_link(entry.path())?, target)?;
        } else {
            fs::copy(entry.path(), target)?;
        }
    }
    Ok(())
}
