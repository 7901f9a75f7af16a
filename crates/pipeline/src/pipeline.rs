//! What people ask of a repository's runs: to start some, to see them, and to decide on one.

use crate::checkpoint::{Checkpoint, Folder, TICK, branch_of};
use crate::decisions::{Decision, adopt_options};
use crate::driver::Driver;
use crate::error::{Outcome, Trouble};
use crate::gate::{Gate, Runner};
use crate::git::{Git, Repository, reference};
use crate::issue::Issue;
use crate::journal::{Journal, Listener};
use crate::report::Status;
use crate::settings::{Options, SETTINGS_FILE, Settings};
use crate::stage::Stage;
use crate::{contracts, github};
use gate_api::v1;
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

pub struct Pipeline<'a> {
    repository: Repository,
    runner: &'a Runner,
    listener: Listener<'a>,
}

impl<'a> Pipeline<'a> {
    /// For the repository around `folder`. `state_of` names the folder for its runs, given its `.git`.
    pub fn open(
        folder: &Path,
        state_of: impl FnOnce(&Path) -> PathBuf,
        runner: &'a Runner,
        listener: Listener<'a>,
    ) -> Outcome<Self> {
        let ask = |question| {
            Git { folder: folder.to_owned(), lock: None }.run(&[
                "rev-parse",
                "--path-format=absolute",
                question,
            ])
        };
        let no_checkout = |trouble| {
            Trouble::Usage(format!("the pipeline works in a git checkout, and {trouble}"))
        };
        let (root, common) =
            (ask("--show-toplevel").map_err(no_checkout)?, PathBuf::from(ask("--git-common-dir")?));
        let state = state_of(&common);
        DirBuilder::new().recursive(true).mode(0o700).create(&state)?;
        let repository = Repository {
            git: Git { folder: common, lock: None },
            root: root.into(),
            state: state.canonicalize()?,
        };
        Ok(Self { repository, runner, listener })
    }

    /// Nothing is started unless all of it is in order.
    pub fn run(&self, issues: &[String], options: &Options) -> Outcome<Vec<Status>> {
        let (repository, own_file) = (&self.repository, self.repository.root.join(SETTINGS_FILE));
        let settings = match &options.file {
            Some(file) => Settings::read(file)?,
            None if own_file.exists() => Settings::read(&own_file)?,
            None => Settings::default(),
        };
        let settings = settings.with(&options.values)?;
        let base_branch = self.check_branches(&settings)?;
        let contract = self.read_contract(&settings)?;
        let read =
            |given: &String| Issue::read(given, |number| github::fetch_issue(repository, number));
        let issues: Vec<Issue> = issues.iter().map(read).collect::<Outcome<_>>()?;

        let known = self.checkpoints()?;
        for (index, issue) in issues.iter().enumerate() {
            if let Some(run) =
                known.iter().find(|run| run.issue.text == issue.text && !run.stage.is_final())
            {
                let id = &run.id;
                return Err(Trouble::Usage(format!(
                    "that issue has the run `{id}` already, in {}. See `gate pipeline status {id}`, or cancel it",
                    run.stage
                )));
            }
            if issues[..index].iter().any(|other| other.text == issue.text) {
                return Err(Trouble::Usage(format!("the issue {:?} is given twice", issue.title)));
            }
        }
        let mut drivers = Vec::new();
        for issue in issues {
            let (id, lock) = self.new_folder(&issue.name, &settings)?;
            let (settings, options, contract, base_branch) =
                (settings.clone(), options.values.clone(), contract.clone(), base_branch.clone());
            let driver = self.driver(
                Checkpoint {
                    issue,
                    settings,
                    options,
                    contract,
                    base_branch,
                    ..Checkpoint::new(id)?
                },
                lock,
            );
            driver.journal.save()?;
            drivers.push(driver);
        }
        self.drive_all(drivers)
    }

    /// Returns the branch that the work starts from.
    fn check_branches(&self, settings: &Settings) -> Outcome<String> {
        let repository = &self.repository;
        let current = || {
            Git { folder: repository.root.clone(), lock: None }
                .run(&["symbolic-ref", "--quiet", "--short", "HEAD"])
                .ok()
        };
        let base =
            settings.base.clone().or(settings.target_branches().next().cloned()).or_else(current);
        let base = base.ok_or_else(|| {
            Trouble::Usage(
                "the checkout is on no branch. Name the one to start from with --base".to_owned(),
            )
        })?;
        for branch in settings.target_branches().chain([&base]) {
            if repository.git.run(&["check-ref-format", &reference(branch)]).is_err() {
                return Err(Trouble::Usage(format!("{branch:?} is no name for a branch")));
            }
            match repository.tip(branch, settings.remote()) {
                Ok(_) | Err(Trouble::Transient(_)) => {}
                Err(trouble) => return Err(Trouble::Usage(trouble.to_string())),
            }
        }
        if settings.remote().is_none() {
            settings
                .target_branches()
                .try_for_each(|branch| repository.refuse_checked_out(branch, None))?;
        }
        Ok(base)
    }

    fn read_contract(&self, settings: &Settings) -> Outcome<(serde_json::Value, PathBuf)> {
        let root = &self.repository.root;
        let file =
            root.join(settings.contract.as_deref().unwrap_or(contracts::DEFAULT_CONTRACT.as_ref()));
        let check = |text: &str| {
            let request = v1::CreateTaskRequest {
                task_id: "pipeline".to_owned(),
                contract: text.to_owned(),
                contract_path: file.to_string_lossy().into_owned(),
                labels: settings.labels.clone(),
                validate_only: true,
                ..Default::default()
            };
            Gate { runner: self.runner, cancel_request: None }.create(request).map(drop)
        };
        Ok((contracts::read(&file, check)?, file))
    }

    /// Takes the first id that no run and no branch has.
    fn new_folder(&self, name: &str, settings: &Settings) -> Outcome<(String, File)> {
        for id in
            [name.to_owned()].into_iter().chain((2..).map(|number: u32| format!("{name}-{number}")))
        {
            let remotes =
                settings.remote().map(|remote| format!("refs/remotes/{remote}/{}", branch_of(&id)));
            if remotes
                .into_iter()
                .chain([reference(&branch_of(&id))])
                .any(|branch| self.repository.git.commit_of(&branch).is_some())
            {
                continue;
            }
            match fs::create_dir(self.folder(&id).0) {
                Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {}
                Err(error) => return Err(error.into()),
                Ok(()) => {
                    let lock = self.claim(&id)?;
                    return Ok((id, lock));
                }
            }
        }
        unreachable!("the numbers have no end")
    }

    fn folder(&self, id: &str) -> Folder {
        Folder(self.repository.state.join(id))
    }

    fn known_folder(&self, id: &str) -> Outcome<Folder> {
        let folder = self.folder(id);
        if id.contains('/') || !folder.has_checkpoint() {
            return Err(Trouble::Usage(format!(
                "this repository has no run `{id}`. `gate pipeline status` lists them"
            )));
        }
        Ok(folder)
    }

    fn claim(&self, id: &str) -> Outcome<File> {
        self.folder(id)
            .claim()?
            .ok_or_else(|| Trouble::Usage(format!("`{id}` is running in another process")))
    }

    /// Oldest first.
    fn checkpoints(&self) -> Outcome<Vec<Checkpoint>> {
        let folders =
            fs::read_dir(&self.repository.state)?.flatten().map(|entry| Folder(entry.path()));
        let mut runs: Vec<Checkpoint> = folders
            .filter(Folder::has_checkpoint)
            .map(|folder| folder.read())
            .collect::<Outcome<_>>()?;
        runs.sort_by_cached_key(|run| {
            (
                run.history.first().map_or("later".to_owned(), |event| event.time.clone()),
                run.id.clone(),
            )
        });
        Ok(runs)
    }

    /// Of one run, or of all.
    pub fn status(&self, id: Option<&str>) -> Outcome<Vec<Status>> {
        let runs = match id {
            Some(id) => vec![self.known_folder(id)?.read()?],
            None => self.checkpoints()?,
        };
        let status = |run: Checkpoint| {
            let folder = self.folder(&run.id);
            run.status(&folder, folder.is_claimed())
        };
        Ok(runs.into_iter().map(status).collect())
    }

    /// Goes on with each run that was interrupted.
    pub fn resume_all(&self, options: &Options) -> Outcome<Vec<Status>> {
        let mut drivers = Vec::new();
        for run in
            self.checkpoints()?.into_iter().filter(|run| run.is_runnable() || run.owns_branch)
        {
            let Some(lock) = self.folder(&run.id).claim()? else { continue };
            let mut driver = self.driver(self.folder(&run.id).read()?, lock);
            adopt_options(&mut driver.journal.run, options)?;
            drivers.push(driver);
        }
        self.drive_all(drivers)
    }

    /// Records the decision, and drives the run on until it next stops.
    pub fn decide(&self, id: &str, decision: Decision, by: &str) -> Outcome<Vec<Status>> {
        let folder = self.known_folder(id)?;
        let is_cancel = matches!(decision, Decision::Cancel) && !folder.read()?.stage.is_final();
        if is_cancel {
            File::create(folder.cancel_request())?;
        }
        let lock = loop {
            match self.claim(id) {
                Err(Trouble::Usage(_)) if is_cancel => {}
                claimed => break claimed?,
            }
        };
        let mut driver = self.driver(folder.read()?, lock);
        // Whoever drove it may have cancelled it by now.
        if !(is_cancel && driver.journal.run.stage == Stage::Cancelled) {
            driver.take(decision, by)?;
        }
        self.drive_all(vec![driver])
    }

    fn driver(&self, run: Checkpoint, lock: File) -> Driver<'a> {
        let (folder, mut repository) = (self.folder(&run.id), self.repository.clone());
        repository.git.lock = Some(Arc::new(lock));
        Driver::new(Journal::new(run, folder, self.listener), repository, self.runner)
    }

    fn drive_all(&self, drivers: Vec<Driver<'a>>) -> Outcome<Vec<Status>> {
        // The runs before this index may go.
        let admitted = AtomicUsize::new(
            drivers.iter().map(|driver| driver.journal.run.settings.jobs()).min().unwrap_or(0),
        );
        let drive = |index: usize, driver: Driver<'a>| {
            let await_place = || {
                while index >= admitted.load(Ordering::SeqCst) {
                    std::thread::sleep(TICK);
                }
            };
            // One that is cancelled while it waits ends at once, and passes its place on when that comes.
            let _ = driver.journal.wait_until(|| index < admitted.load(Ordering::SeqCst));
            let (folder, run) = (driver.journal.folder.clone(), driver.drive());
            await_place();
            admitted.fetch_add(1, Ordering::SeqCst);
            run.map(|run| run.status(&folder, false))
        };
        std::thread::scope(|scope| {
            let threads: Vec<_> = drivers
                .into_iter()
                .enumerate()
                .map(|(index, driver)| scope.spawn(move || drive(index, driver)))
                .collect();
            threads
                .into_iter()
                .map(|thread| {
                    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                })
                .collect()
        })
    }
}
