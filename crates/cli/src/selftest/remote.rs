//! Plays a case through the runner at `GATE_ADDR`, as a client on another machine would.
//!
//! What lies beside the delivered files does not travel. So a case that has packages, or reads git's history, declares
//! them as a project would: they are packed into a lock file, which the contract's `[environment]` unpacks. A
//! generated folder is made by `sandbox.prepare`.

use super::case::Case;
use super::gate::Gate;
use super::shell::shell;
use crate::exit::{Failure, Outcome};
use crate::render::Spinner;
use gate_api::v1::{self, TaskState, Verdict, Wait};
use gate_client::connection::{new_request_id, persistently};
use gate_client::paths::as_text;
use gate_client::tasks::{cancel_task, get_task};
use gate_client::{dispatch, submit, upload};
use gate_contract::{Contract, EnvironmentSettings};
use gate_snapshot::DependencyFolder;
use std::cell::RefCell;
use std::path::Path;
use tokio::runtime::Runtime;

const PACKAGES: &str = "packages.tar";
const GENERATED: &str = "generated.tar";
/// That of a linked worktree is only a file that names another.
const HISTORY: &str =
    "test -d .git || test -d ../history || git clone --quiet --no-checkout . ../history";

pub struct Remote<'a> {
    runtime: Runtime,
    case: &'a Case,
    contract: Contract,
    workspace: &'a Path,
    tasks: RefCell<Vec<String>>,
}

impl<'a> Remote<'a> {
    pub fn new(case: &'a Case, contract: Contract, workspace: &'a Path) -> Outcome<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self { runtime, case, contract, workspace, tasks: RefCell::default() })
    }

    fn dependency_folders(&self) -> Outcome<Vec<DependencyFolder>> {
        Ok(gate_snapshot::dependency_folders(self.workspace, gate_languages::all().known_files())?)
    }

    fn has_packages(&self) -> Outcome<bool> {
        let is_needed = self.case.plan.installs
            || self.case.plan.reads_history
            || self.workspace.join(PACKAGES).exists();
        Ok(self.contract.environment.is_none()
            && (is_needed || !self.dependency_folders()?.is_empty()))
    }
}

impl Gate for Remote<'_> {
    type Task = v1::Task;
    type Frozen = String;
    const IS_REMOTE: bool = true;

    fn declare_packages(&self) -> Outcome<()> {
        if !self.has_packages()? {
            return Ok(());
        }
        let folders = self.dependency_folders()?.into_iter().map(|folder| folder.path.to_string());
        let mut folders: Vec<String> = folders.collect();
        if self.case.plan.reads_history {
            shell(HISTORY, self.workspace, self.case)?;
            folders.extend(
                self.workspace.join(".git").is_file().then(|| "--directory=../history".to_owned()),
            );
            folders.push(".git".to_owned());
        }
        let folders =
            shlex::try_join(folders.iter().map(String::as_str)).map_err(Failure::usage)?;
        shell(
            &format!(
                "tar --create --sort=name --mtime=@0 --file {PACKAGES} --files-from /dev/null {folders}"
            ),
            self.workspace,
            self.case,
        )
    }

    fn dispatch(&self, base: Option<&str>) -> Outcome<v1::Task> {
        let mut contract = self.contract.clone();
        if self.has_packages()? {
            // The archive has only the link to a folder of the host's.
            let linked = self.dependency_folders()?.into_iter().filter(|folder| folder.linked);
            let known_files = gate_languages::all().known_files();
            let places = linked.filter_map(|folder| folder.location(self.workspace, known_files));
            contract.sandbox.read.extend(places.filter(|place| !place.starts_with(self.workspace)));
            let lock = Some(vec![PACKAGES.parse().map_err(Failure::usage)?]);
            contract.environment = Some(EnvironmentSettings {
                setup: format!("test ! -e {PACKAGES} || tar --extract --file {PACKAGES}"),
                lock,
                timeout: None,
            });
        }
        if let Some(folder) = &self.case.plan.generated {
            let folder = shlex::try_quote(folder).map_err(Failure::usage)?;
            shell(&format!("tar --create --file {GENERATED} {folder}"), self.workspace, self.case)?;
            contract.sandbox.prepare =
                Some(format!("tar --extract --no-same-owner --file {GENERATED}"));
        }
        let terms =
            (serde_json::json!(contract).to_string(), as_text(self.workspace.join("contract"))?);
        let request = dispatch::request(
            format!("selftest-{}", &new_request_id()?[..12]),
            self.workspace,
            terms,
        )?;
        let mut request = v1::CreateTaskRequest {
            labels: [("project".to_owned(), "selftest".to_owned())].into(),
            ..request
        };
        dispatch::add_variables(&mut request, self.case.variables())?;
        self.tasks.borrow_mut().push(request.task_id.clone());
        let task = self.runtime.block_on(async {
            let id = dispatch::create_uploaded(request, base).await?.0.task_id;
            persistently(async |client| get_task(client, &id, Wait::Baseline).await).await
        })?;
        Ok(task)
    }

    fn freeze(&self, task: &v1::Task, _: &str) -> Outcome<String> {
        self.declare_packages()?;
        let uploaded = persistently(async |client| upload::work(client, task, None).await);
        Ok(self.runtime.block_on(uploaded)?)
    }

    fn judge(&self, task: &v1::Task, _: u32, uploaded: &String) -> Outcome<Verdict> {
        Ok(self.runtime.block_on(submit::uploaded_and_wait(
            &task.task_id,
            uploaded,
            None,
            &Spinner::hidden(),
        ))?)
    }

    fn fingerprint(&self, _: &v1::Task, _: &str) -> Outcome<String> {
        let known_files = gate_languages::all().known_files();
        Ok(gate_snapshot::describe(self.workspace, None, Default::default(), known_files, None)?
            .outline
            .id()
            .to_string())
    }
}

impl Drop for Remote<'_> {
    /// So that none waits for a person.
    fn drop(&mut self) {
        for id in self.tasks.take() {
            let _ = self.runtime.block_on(async {
                let state =
                    persistently(async |client| get_task(client, &id, Wait::Unspecified).await)
                        .await?
                        .state();
                if state == TaskState::Verified {
                    Ok(())
                } else {
                    cancel_task(id, "gate selftest".to_owned()).await.map(drop)
                }
            });
        }
    }
}
