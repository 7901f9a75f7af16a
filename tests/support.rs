//! A state folder, a runner and projects that belong to one test.

use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};
use tempfile::TempDir;

pub const GATE: &str = env!("CARGO_BIN_EXE_gate");
pub const RUNNER: &str = env!("CARGO_BIN_EXE_gate-runner");
pub const TESTS_CONTRACT: &str = "[tests]\nrunner = 'pytest'\npaths = ['tests']\n";
pub const NOTES_CONTRACT: &str = "[artifacts]\npaths = ['notes.txt']\n";
pub const WRONG: &str = "def double(number):\n    return number + 2\n";
pub const RIGHT: &str = "def double(number):\n    return number * 2\n";

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

/// The PATH with the installed test tools first, so that a plain `cargo test` finds them too.
pub fn tool_path() -> String {
    let tools = repository().join(".tools");
    format!(
        "{0}/venv/bin:{0}/conda/bin:{0}/node/node_modules/.bin:{1}",
        tools.display(),
        std::env::var("PATH").unwrap()
    )
}

pub struct World {
    folder: TempDir,
    runner: Option<Child>,
}

pub struct Project(pub PathBuf);

pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl World {
    pub fn without_runner() -> Self {
        let world = Self { folder: TempDir::new().unwrap(), runner: None };
        fs::create_dir(world.path("tmp")).unwrap();
        world
    }

    pub fn new() -> Self {
        Self::with_jobs(2)
    }

    pub fn with_jobs(jobs: usize) -> Self {
        let mut world = Self::without_runner();
        world.start_runner(jobs);
        world
    }

    pub fn start_runner(&mut self, jobs: usize) {
        self.start_runner_with(&["--jobs", &jobs.to_string()]);
    }

    pub fn with_options(options: &[&str]) -> Self {
        let mut world = Self::without_runner();
        world.start_runner_with(options);
        world
    }

    pub fn start_runner_with(&mut self, options: &[&str]) {
        self.start_runner_by(self.command(RUNNER).args(options));
    }

    pub fn start_runner_by(&mut self, command: &mut Command) {
        let log =
            fs::File::options().create(true).append(true).open(self.path("runner.log")).unwrap();
        self.runner = Some(command.stderr(log).spawn().unwrap());
        eventually("the runner listens", || {
            assert!(
                self.runner.as_mut().unwrap().try_wait().unwrap().is_none(),
                "{}",
                self.read("runner.log")
            );
            std::os::unix::net::UnixStream::connect(self.path("home/gate.sock")).is_ok()
        });
    }

    pub fn runner_pid(&self) -> u32 {
        self.runner.as_ref().unwrap().id()
    }

    pub fn await_the_waiting_command(&self) {
        eventually("the command runs", || {
            self.sandboxed_processes().iter().any(|line| line.starts_with("/bin/sh\0-c\0until"))
        });
    }

    /// Returns the runner's exit code.
    pub fn stop_runner(&mut self, signal: rustix::process::Signal) -> Option<i32> {
        let mut runner = self.runner.take()?;
        if runner.try_wait().unwrap().is_none() {
            rustix::process::kill_process(rustix::process::Pid::from_child(&runner), signal)
                .unwrap();
        }
        runner.wait().unwrap().code()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn address(&self) -> String {
        format!("unix://{}", self.path("home/gate.sock").display())
    }

    pub fn admin_token(&self) -> String {
        self.read("home/admin.token").trim().to_owned()
    }

    pub async fn client(&self) -> gate_api::Client {
        gate_api::client(gate_api::connect(&self.address()).await.unwrap(), &self.admin_token())
            .unwrap()
    }

    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.path(""))
            .env("GATE_HOME", self.path("home"))
            .env("TMPDIR", self.path("tmp"));
        command
            .env("GATE_DRAIN", "0s")
            .env_remove("GITHUB_ACTIONS")
            .env_remove("BROWSER")
            .env_remove("CLAUDE_PROJECT_DIR");
        command
            .env("PATH", tool_path())
            .env_remove("GATE_ADDR")
            .env_remove("GATE_TOKEN")
            .stdin(Stdio::null());
        command
    }

    /// Runs `gate` with the words of `line`.
    pub fn gate(&self, line: &str) -> Ran {
        run(self.command(GATE).args(line.split(' ')))
    }

    pub fn project(&self, name: &str, contract: &str) -> Project {
        let project = Project(self.path(name));
        project.write("gate.toml", contract);
        project
    }

    /// A project whose two tests wait for `double` in calc.py.
    pub fn python_project(&self, name: &str) -> Project {
        let project = self.project(name, TESTS_CONTRACT);
        project.write("calc.py", "def double(number):\n    return 0\n");
        let tests = "from calc import double\n\n\ndef test_two():\n    assert double(2) == 4\n\n\ndef test_three():\n    assert double(3) == 6\n";
        project.write("tests/test_calc.py", tests);
        project
    }

    /// Dispatched, and with a change that needs a linter which the project doesn't have.
    pub fn unjudgeable_project(&self, name: &str) -> Project {
        let project = self
            .project(name, "[static]\nlinters = ['eslint']\n[artifacts]\nforbid = ['gate.toml']\n");
        project.write("eslint.config.js", "module.exports = [];\n");
        run(self
            .command(GATE)
            .args(["dispatch", name, "--workspace", name])
            .env("PATH", "/usr/bin:/bin"))
        .exits(0);
        project.write("work.js", "let a;\n");
        project
    }

    /// Dispatches the project in the folder `name` under that id.
    pub fn dispatch(&self, name: &str) -> Value {
        self.gate(&format!("dispatch {name} --workspace {name} --json")).exits(0).json()
    }

    pub fn state(&self, id: &str) -> String {
        self.gate(&format!("status {id} --json")).exits(0).json()["state"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    /// The command lines of the processes that have this world's state folder or workspaces in use.
    pub fn sandboxed_processes(&self) -> Vec<String> {
        let marker = self.path("").display().to_string();
        let processes = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
        let is_ours = |process: &PathBuf| {
            fs::read_to_string(process.join("mountinfo"))
                .is_ok_and(|mounts| mounts.contains(&marker))
        };
        processes
            .filter(is_ours)
            .filter_map(|process| fs::read_to_string(process.join("cmdline")).ok())
            .collect()
    }

    pub fn assert_nothing_is_left(&self) {
        assert_eq!(self.sandboxed_processes(), [""; 0]);
        for folder in ["tmp", "home/scratch", "home/trees/staging"] {
            let left: Vec<_> = fs::read_dir(self.path(folder)).into_iter().flatten().collect();
            assert!(left.is_empty(), "{left:?}");
        }
    }
}

impl Drop for World {
    fn drop(&mut self) {
        self.stop_runner(rustix::process::Signal::TERM);
        // One that `gate` started.
        let pid = fs::read_to_string(self.path("home/runner.pid"))
            .ok()
            .and_then(|pid| pid.trim().parse().ok());
        if let Some(pid) = pid
            .and_then(rustix::process::Pid::from_raw)
            .filter(|_| self.path("home/runner.log").exists())
        {
            let _ = rustix::process::kill_process(pid, rustix::process::Signal::TERM);
            eventually("the runner stops", || self.read("home/runner.pid").is_empty());
        }
    }
}

impl Project {
    pub fn write(&self, path: &str, text: &str) -> &Self {
        let path = self.0.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
        self
    }

    pub fn shell(&self, script: &str) -> Ran {
        let mut command = Command::new("sh");
        command
            .args(["-ec", script])
            .current_dir(&self.0)
            .env("PATH", tool_path())
            .env("GIT_CONFIG_GLOBAL", "/dev/null");
        for role in ["AUTHOR", "COMMITTER"] {
            command
                .env(format!("GIT_{role}_NAME"), "test")
                .env(format!("GIT_{role}_EMAIL"), "test@example.invalid");
        }
        run(&mut command).exits(0)
    }

    pub fn commit(&self) -> &Self {
        self.shell("git init -q && git add --all && git commit -qm change");
        self
    }
}

pub fn run(command: &mut Command) -> Ran {
    command
        .output()
        .unwrap_or_else(|error| {
            panic!("can't run {command:?}: {error}. scripts/test installs the tools")
        })
        .into()
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in:\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    /// Standard output must be exactly one document.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}: {}", self.stdout))
    }
}

/// Waits for something that another process does. The limit only keeps a broken test from hanging.
#[track_caller]
pub fn eventually(what: &str, mut has_happened: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(180);
    while !has_happened() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A contract whose command goes on until the file `go` appears in `signals`.
pub fn waiting_contract(signals: &Path) -> String {
    fs::create_dir_all(signals).unwrap();
    let signals = signals.display();
    format!(
        "sandbox.read = ['{signals}']\n[integration]\ncommand = 'until [ -e {signals}/go ]; do sleep 0.05; done'\ntimeout = '5m'\n"
    )
}

/// The code blocks of one language in a page of the docs.
pub fn blocks(page: &str, language: &str) -> Vec<String> {
    let page = fs::read_to_string(repository().join(page)).unwrap();
    page.split(&format!("```{language}\n"))
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap().to_owned())
        .collect()
}

/// A zombie is not.
pub fn is_alive(pid: &str) -> bool {
    fs::read(format!("/proc/{}/cmdline", pid.trim())).is_ok_and(|line| !line.is_empty())
}
