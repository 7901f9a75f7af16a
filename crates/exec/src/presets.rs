//! The servers that the gate starts by itself, from the programs that are installed.

use crate::ends::EVIDENCE_LINES;
use crate::executor::Executor;
use crate::host::Host;
use crate::plan::GATE_FOLDER;
use crate::prefix;
use crate::toolbox::find_in;
use gate_contract::{Preset, Service};
use gate_sandbox::{Finished, Job, Layer, Stack};
use gate_snapshot::{Digest, Stat};
use gate_verdict::{Code, GateError};
use std::fs;
use std::path::{Path, PathBuf};

const SUPERUSER: &str = "postgres";
/// Where distributions keep a folder for each version of PostgreSQL, with how its name begins.
const POSTGRES_FOLDERS: &[(&str, &str)] = &[("/usr/lib/postgresql", ""), ("/usr", "pgsql-")];

/// Takes the server, and the SQL that makes the user and the database. The first locale is that of most people's
/// databases, and decides how text is sorted. A small log segment is quick to copy on its first write.
const MAKE_EMPTY_DATABASE: &str = r#"set -e
rm -rf data
locale=en_US.UTF-8
locale -a 2>/dev/null | grep -qix 'en_US\.utf-\?8' || locale=C.UTF-8
"${0%/*}/initdb" -D data -U postgres -A trust -E UTF8 --locale=$locale --no-sync --wal-segsize=1
printf %s "$1" | "$0" --single -D data -F -c exit_on_error=on postgres"#;

/// Takes the server and the port. The data is thrown away, so nothing waits for the disk.
const SERVE_DATABASE: &str = r#"chmod 700 data && exec "$0" -D data -p "$1" -h 127.0.0.1,::1 -k '' -F \
-c synchronous_commit=off -c full_page_writes=off -c max_wal_size=128MB -c log_checkpoints=off"#;

/// The server that `preset` would start with this host's tools. The error says what to install.
pub fn find_preset(preset: Preset, host: &Host) -> Result<PathBuf, GateError> {
    find_server(preset, host.path())
}

fn find_server(preset: Preset, mut folders: Vec<PathBuf>) -> Result<PathBuf, GateError> {
    let (found, package) = match preset {
        Preset::Postgres => {
            folders.extend(postgres_folders());
            // A link on the PATH may be all there is of it in that folder.
            let servers = folders.iter().filter_map(|it| it.join("postgres").canonicalize().ok());
            let is_whole = |server: &PathBuf| server.with_file_name("initdb").is_file();
            (servers.into_iter().find(is_whole), "postgresql")
        }
        Preset::Redis => {
            let names = ["redis-server", "valkey-server"];
            (names.iter().find_map(|name| find_in(&folders, name)), "redis-server")
        }
    };
    found.ok_or_else(|| {
        let reason = format!("the {preset} server is not installed on the machine that judges");
        let fix = format!(
            "Install it with `apt-get install {package}`, or put its programs on the PATH. It need not be running."
        );
        let searched: Vec<_> = folders.iter().map(|folder| folder.to_string_lossy()).collect();
        GateError::new(Code::ToolMissing, reason, fix)
            .with_evidence(format!("Looked in {}", searched.join(":")))
    })
}

/// The newest version first.
fn postgres_folders() -> Vec<PathBuf> {
    let mut found = Vec::new();
    for (parent, start) in POSTGRES_FOLDERS {
        for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if let Some(version) = name.strip_prefix(start).and_then(|it| it.parse::<u32>().ok()) {
                found.push((version, entry.path().join("bin")));
            }
        }
    }
    found.sort();
    found.into_iter().rev().map(|(_, folder)| folder).collect()
}

/// PostgreSQL's user and database.
pub(crate) fn login(service: &Service) -> (&str, &str) {
    let user = service.user.as_deref().unwrap_or(SUPERUSER);
    (user, service.database.as_deref().unwrap_or(user))
}

pub(crate) fn url(service: &Service, port: u16) -> String {
    let (user, database) = login(service);
    match service.preset {
        // Any password will do, and some programs insist on one.
        Some(Preset::Postgres) => {
            format!("postgresql://{user}:postgres@localhost:{port}/{database}")
        }
        Some(Preset::Redis) => format!("redis://localhost:{port}"),
        None => format!("http://localhost:{port}"),
    }
}

/// The job that serves. It sees nothing of the project.
pub(crate) fn job<'n>(
    executor: &Executor<'_>,
    preset: Preset,
    service: &Service,
    port: u16,
) -> Result<Job<'n>, GateError> {
    // The project's own packages are the agent's to change.
    let tools = executor.tools();
    let server = find_server(preset, tools.path[tools.own_folders..].to_vec())?;
    let port = port.to_string();
    if preset == Preset::Redis {
        let mut job = job_for(executor, &server, &[], &["--port", &port, "--save", ""]);
        job.directory = "/tmp".into();
        return Ok(job);
    }
    let layers = vec![Layer::Files(empty_database(executor, &server, service)?)];
    let mut job = job_for(executor, &server, &["/bin/sh", "-c", SERVE_DATABASE], &[&port]);
    let at = job.directory.clone();
    job.view.stacks.push(Stack { at, layers, keep_writes: false, is_large: false });
    Ok(job)
}

/// The gate error for a preset that did not come up. The project had no part in that.
pub(crate) fn failure(reason: String, finished: &Finished) -> GateError {
    let fix = "The evidence has the server's own words. Check its installation, and the service's keys in the contract.";
    GateError::new(Code::ToolFailed, reason, fix)
        .with_evidence(finished.output.last_lines(EVIDENCE_LINES))
}

/// Made once for each server, user and database. Runs only ever write to a layer above it.
fn empty_database(
    executor: &Executor<'_>,
    server: &Path,
    service: &Service,
) -> Result<PathBuf, GateError> {
    let (user, database) = login(service);
    let mut statements = String::new();
    if user != SUPERUSER {
        statements += &format!("CREATE ROLE \"{user}\" SUPERUSER CREATEDB CREATEROLE LOGIN\n");
    }
    if database != SUPERUSER {
        statements += &format!("CREATE DATABASE \"{database}\" OWNER \"{user}\"\n");
    }
    let job = job_for(executor, server, &["/bin/sh", "-c", MAKE_EMPTY_DATABASE], &[&statements]);
    let key = Digest::of(format!("{:?}", (&job.argv, Stat::of(&server.metadata()?))));
    let at = job.directory.clone();
    match executor.fill_once(&format!("postgres-{}", key.hex()), &at, || job)? {
        (folder, None) => Ok(folder),
        (_, Some(failed)) => {
            Err(failure("PostgreSQL could not make an empty database".to_owned(), &failed))
        }
    }
}

fn job_for<'n>(
    executor: &Executor<'_>,
    server: &Path,
    launcher: &[&str],
    arguments: &[&str],
) -> Job<'n> {
    let mut job = executor.job_without_project(launcher);
    job.argv.push(server.into());
    job.argv.extend(arguments.iter().map(Into::into));
    job.as_nobody = true;
    job.directory = Path::new(GATE_FOLDER).join("database");
    job.environment.insert("PATH".into(), "/usr/bin:/bin:/run/current-system/sw/bin".into());
    job.environment.insert("TZ".into(), "UTC".into());
    job.view.excerpts.clear();
    job.view.readable.clear();
    job.view.shown = needed_by(executor, server);
    job
}

fn needed_by(executor: &Executor<'_>, server: &Path) -> Vec<PathBuf> {
    let (task_spec, host) = (executor.task_spec, &executor.tools().host);
    let mut needed = prefix::needed_for_tool(server, executor.toolchains);
    // One that was built from source bears no mark of an installation.
    if let Some(root) = server.ancestors().nth(2) {
        needed.extend(["bin", "lib", "share/postgresql"].map(|part| root.join(part)));
        if root.join("share/postgres.bki").exists() {
            needed.push(root.join("share"));
        }
    }
    needed.retain(|path| prefix::is_safe_to_show(path, host, &task_spec.workspace));
    needed.extend_from_slice(&task_spec.contract.sandbox.read);
    needed
}
