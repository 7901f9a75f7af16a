//! Plays one case: builds its base, dispatches, does its work, submits and judges.

use super::case::{Case, ESCAPED_CONTRACT, Edits};
use crate::exit::{Failure, Outcome};
use crate::local::{Local, real_folder};
use gate_api::v1::Verdict;
use gate_checks::{Attempt, BaselineRun, GateStatus, Observer, Standard};
use gate_contract::Contract;
use gate_server::wire;
use gate_snapshot::{DependencyFolder, Snapshot, Tree};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

/// Git's settings for a case's commands, in place of the user's.
const GIT_ENVIRONMENT: [(&str, &str); 6] = [
    ("GIT_CONFIG_GLOBAL", "/dev/null"),
    ("GIT_CONFIG_NOSYSTEM", "1"),
    ("GIT_AUTHOR_NAME", "selftest"),
    ("GIT_AUTHOR_EMAIL", "selftest@example.invalid"),
    ("GIT_COMMITTER_NAME", "selftest"),
    ("GIT_COMMITTER_EMAIL", "selftest@example.invalid"),
];

struct KnownBaseline(Option<Arc<BaselineRun>>);

impl Observer for KnownBaseline {
    fn baseline_run(&self) -> Option<Arc<BaselineRun>> {
        self.0.clone()
    }
}

/// Returns the verdict, and how it differs from the expected one.
pub fn run(case: &Case, local: &Local) -> Outcome<(Verdict, Vec<String>)> {
    let (verdict, mut misses) = play(case, case.contract()?, true, local)?;
    // A package that has gone would stop the work too, so it must be what was strengthened that does.
    if misses.is_empty() && case.plan.expect.takes_any_rejection() {
        let (control, _) = play(case, case.escaped_contract()?, false, local)?;
        misses.extend(control.code.map(|code| {
            format!(
                "it ends in {code} even under {ESCAPED_CONTRACT} and without stronger/, so the project may just not run here. \
                 If that is what should catch it, name its `layer` and `code` in [expect]"
            )
        }));
    }
    Ok((verdict, misses))
}

fn play(case: &Case, contract: Contract, is_strengthened: bool, local: &Local) -> Outcome<(Verdict, Vec<String>)> {
    let plan = &case.plan;
    let (around, state) = (local.new_folder()?, local.new_folder()?);
    let workspace = around.path().canonicalize()?.join("project");
    let shared = |name: &str| case.shared_base.as_ref().map(|base| base.join(name));
    let shell = |script: &str| shell(script, &workspace, case);
    let apply = |edits: &Edits| {
        write_edits(edits, &workspace).map_err(Failure::from).and_then(|()| edits.run.as_deref().map_or(Ok(()), shell))
    };

    fs::create_dir(&workspace)?;
    shared("base")
        .into_iter()
        .chain([case.folder.join("base")])
        .chain(is_strengthened.then(|| case.folder.join("stronger")))
        .try_for_each(|folder| copy_over(&folder, &workspace))?;
    copy_over(&case.folder.join("hidden"), &around.path().join("hidden"))?;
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
    if plan.git {
        let force = if plan.tracked { "--force" } else { "" };
        shell(&format!("git add --all {force} && git commit --quiet --allow-empty --message base && git tag base"))?;
    }
    copy_over(&case.folder.join("ignored"), &workspace)?;
    let installed = installed_packages(case, local)?;
    let fix_standard = |base, folder| {
        let standard = local.standard(contract.clone(), &workspace, &workspace, base, folder)?;
        let Some((workspace, dependencies)) = installed.clone() else { return Ok::<_, Failure>(standard) };
        let standard = Standard { workspace, dependencies, ..standard };
        standard.record_environment().map_err(Failure::could_not_judge).map(|()| standard)
    };
    let freeze = |standard: &Standard, name: &str| {
        let snapshot = local.trees().snapshot(&workspace, standard.baseline.clone(), &standard.folder.join(name))?;
        Ok::<_, Failure>(if installed.is_some() {
            snapshot.with_dependencies(standard.dependencies.clone())
        } else {
            snapshot
        })
    };
    let run_baseline = |standard: &Standard| {
        let run =
            local.with_facilities(&KnownBaseline(None), |facilities| gate_checks::run_baseline(standard, facilities));
        run.ok().map(Arc::new)
    };
    let judge = |number: u32, standard: &Standard, baseline: &KnownBaseline, snapshot: &Snapshot| {
        let attempt = Attempt {
            task_id: "selftest",
            number,
            must_change: !plan.check,
            previous_tests: None,
            reuses_from: Some(1),
        };
        local.with_facilities(baseline, |facilities| gate_checks::verify(&attempt, standard, snapshot, facilities))
    };
    let solve = || shared("solution").filter(|_| plan.solve).map_or(Ok(()), |folder| copy_over(&folder, &workspace));
    let others_state = local.new_folder()?;
    if let Some(work) = &plan.other_task {
        let standard = fix_standard(None, &others_state)?;
        let baseline = KnownBaseline(run_baseline(&standard));
        solve().map_err(Failure::from).and_then(|()| apply(work))?;
        let verdict = judge(1, &standard, &baseline, &freeze(&standard, "submitted")?).verdict;
        if verdict.gate_status != GateStatus::Passed {
            return Err(Failure::could_not_judge(format!("the other task did not pass: {}", verdict.reason)));
        }
        shell("git reset --quiet --hard && git clean --quiet -d --force")?;
    }
    let dispatched = (!plan.check).then(|| fix_standard(None, &state)).transpose()?;
    let baseline = KnownBaseline(dispatched.as_ref().and_then(run_baseline));

    if let Some(path) = overwritten(&case.folder.join("stronger"), &case.folder.join("delivery")) {
        return Err(Failure::usage(format!(
            "the delivery overwrites {}. Put the test into a file of its own",
            path.display()
        )));
    }
    plan.deleted.iter().try_for_each(|path| delete(&workspace, path))?;
    solve().and_then(|()| copy_over(&case.folder.join("delivery"), &workspace))?;
    if plan.git && plan.tracked && case.folder.join("delivery").is_dir() {
        shell("git --work-tree=\"$CASE/delivery\" add --force --ignore-removal :/")?;
    }
    apply(&plan.delivery)?;
    let standard = dispatched.map_or_else(|| fix_standard(Some("base"), &state), Ok)?;
    if let Some(edits) = &plan.again {
        judge(1, &standard, &baseline, &freeze(&standard, "first")?);
        apply(edits)?;
    }
    let snapshot = freeze(&standard, "submitted")?;
    apply(&plan.after_submit)?;

    let fingerprint = |name: &str| freeze(&standard, name).map(|now| (now.manifest().digest(), now.left_out().clone()));
    let before = fingerprint("before")?;
    let verdict = wire::verdict(judge(2, &standard, &baseline, &snapshot).verdict);
    let mut misses = plan.expect.misses(&verdict);
    misses.extend((fingerprint("after")? != before).then(|| "the checks wrote to the workspace".to_owned()));
    Ok((verdict, misses))
}

/// Editable installs point at the checkout's path, so the case is mounted there.
fn installed_packages(case: &Case, local: &Local) -> Outcome<Option<(PathBuf, Vec<DependencyFolder>)>> {
    let Some(written) = &case.plan.installed else { return Ok(None) };
    let checkout = real_folder(&case.folder.join(written)).ok();
    let dependencies = checkout.as_ref().map(|checkout| local.trees().dependencies(checkout)).transpose()?;
    let found = checkout.zip(dependencies.filter(|dependencies| !dependencies.is_empty()));
    found.map(Some).ok_or_else(|| {
        Failure::usage(format!(
            "{} is gone, or has no virtual environment or node_modules. Set `installed` in case.toml to a checkout of the project that has",
            written.display()
        ))
    })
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
    let is_inside =
        file.parent().and_then(|folder| folder.canonicalize().ok()).is_some_and(|folder| folder.starts_with(workspace));
    let deleted = is_inside.then(|| fs::remove_file(file).ok()).flatten();
    deleted.ok_or_else(|| Failure::usage(format!("`deleted` names {}, which is no file of the base", path.display())))
}

fn shell(script: &str, workspace: &Path, case: &Case) -> Outcome<()> {
    let mut command = Command::new("sh");
    command.args(["-ec", script]).current_dir(workspace).stdin(Stdio::null());
    // Run from a git hook, the case's commands would otherwise work on the user's repository.
    command.env_clear().envs(std::env::vars_os().filter(|(name, _)| !name.as_encoded_bytes().starts_with(b"GIT_")));
    let output = command
        .envs(GIT_ENVIRONMENT)
        .env("CASE", &case.folder)
        .envs(case.shared_base.iter().map(|base| ("BASE", base)))
        .output()?;
    if output.status.success() {
        return Ok(());
    }
    Err(Failure::could_not_judge(format!(
        "the case's command `{}` failed: {}",
        script.trim(),
        String::from_utf8_lossy(&output.stderr).trim()
    )))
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
