//! The files that a task keeps outside the store: snapshots, logs and the baseline's run.

use crate::{RunKind, TaskDetails, TaskId};
use gate_checks::BaselineRun;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// How the names of the files with variables' values begin.
pub(crate) const VALUES_FILE: &str = "variables-";

#[derive(serde::Serialize, serde::Deserialize)]
pub struct Log {
    pub name: String,
    pub text: String,
}

pub(crate) struct TaskFolder(PathBuf);

impl TaskFolder {
    pub fn new(home: &Path, id: &TaskId) -> Self {
        Self(home.join("tasks").join(id.as_str()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Removes what a start that was never acknowledged may have left, which is all but the task's variables.
    pub fn clear(&self) -> io::Result<()> {
        fs::create_dir_all(&self.0)?;
        for entry in fs::read_dir(&self.0)? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                fs::remove_dir_all(entry.path())?;
            } else if !entry.file_name().to_string_lossy().starts_with(VALUES_FILE) {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }

    pub fn snapshot(&self, attempt: u32) -> PathBuf {
        self.0.join(format!("snapshot-{attempt}"))
    }

    /// The work that a client has sent, until a call takes it.
    pub fn upload(&self) -> PathBuf {
        self.0.join("upload")
    }

    pub fn logs(&self, run: RunKind) -> PathBuf {
        self.0.join(format!("logs-{}", run.number()))
    }

    /// A log's file has its number for a name, and its own name on the first line.
    pub fn add_log(&self, run: RunKind, name: &str, text: &str) -> io::Result<()> {
        let folder = self.logs(run);
        fs::create_dir_all(&folder)?;
        let mut number = fs::read_dir(&folder)?.count();
        // Suites that run side by side may want the same number.
        let mut file = loop {
            match fs::File::create_new(folder.join(number.to_string())) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
                file => break file?,
            }
        };
        io::Write::write_all(&mut file, format!("{}\n{text}", name.replace('\n', " ")).as_bytes())
    }

    pub fn read_logs(&self, run: RunKind) -> Vec<Log> {
        let files = (0..).map_while(|number: u32| {
            fs::read_to_string(self.logs(run).join(number.to_string())).ok()
        });
        files
            .filter_map(|file| {
                file.split_once('\n')
                    .map(|(name, text)| Log { name: name.to_owned(), text: text.to_owned() })
            })
            .collect()
    }

    /// `None` when there is none to be had, in which case it is simply made again.
    pub fn baseline_run(&self, details: &TaskDetails) -> Option<BaselineRun> {
        serde_json::from_slice(&fs::read(self.baseline_run_file(details)).ok()?).ok()
    }

    pub fn keep_baseline_run(&self, details: &TaskDetails, run: &BaselineRun) -> io::Result<()> {
        let draft = self.baseline_run_file(details).with_extension("draft");
        fs::write(&draft, serde_json::to_vec(run)?)?;
        fs::rename(draft, self.baseline_run_file(details))
    }

    /// A resumed task may have another contract, baseline or variables, of which an old run says nothing.
    fn baseline_run_file(&self, details: &TaskDetails) -> PathBuf {
        let task_spec = gate_snapshot::Digest::of(format!(
            "{:?} {}",
            details.baseline, details.contract_digest
        ));
        let name = format!("baseline-run-{}.json", &task_spec.hex()[..16]);
        match details.variables.version {
            0 => self.0.join(name),
            // The tests' messages in it are not masked, so it is named like the values, which no export has.
            version => self.0.join(format!("{VALUES_FILE}{version}-{name}")),
        }
    }
}
