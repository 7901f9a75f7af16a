//! Moves a daemon's whole state through one tar file: the store's records as JSON lines, then the files.

use crate::EngineError;
use crate::files::Files;
use crate::folders::VALUES_FILE;
use crate::store::{FORMAT_VERSION, Store, check_version};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

const RECORDS: &str = "records.jsonl";
const FOLDERS: [&str; 2] = ["tasks", "trees/baselines"];
const BATCH: usize = 1000;

pub(crate) fn export(store: &Store, files: &Files, destination: &Path) -> Result<(), EngineError> {
    let folder = destination.parent().and_then(|folder| folder.canonicalize().ok());
    // It would be packed into itself without end.
    if folder.is_some_and(|folder| folder.starts_with(files.home())) {
        return Err(EngineError::Invalid(
            "an export can't lie in the state folder. Name a file outside it".to_owned(),
        ));
    }
    let file = File::options().write(true).create_new(true).mode(0o600).open(destination);
    let file = file.map_err(|error| {
        EngineError::Invalid(format!("can't create {}: {error}", destination.display()))
    })?;
    let _no_collection = files.hold();
    let written = write_archive(store, files.home(), &file);
    if written.is_err() {
        let _ = fs::remove_file(destination);
    }
    written
}

fn write_archive(store: &Store, home: &Path, file: &File) -> Result<(), EngineError> {
    let mut records = BufWriter::new(tempfile::tempfile_in(home)?);
    writeln!(records, "{FORMAT_VERSION}")?;
    store.dump(|key, value| {
        writeln!(records, "[{},{}]", serde_json::Value::from(key), String::from_utf8_lossy(value))
    })?;
    let mut records = records.into_inner().map_err(io::Error::from)?;
    records.rewind()?;

    let mut archive = tar::Builder::new(BufWriter::new(file));
    archive.follow_symlinks(false);
    archive.append_file(RECORDS, &mut records)?;
    let mut waiting: Vec<PathBuf> = FOLDERS.iter().map(Into::into).collect();
    while let Some(path) = waiting.pop() {
        if has_values(&path) {
            continue;
        }
        let location = home.join(&path);
        match archive.append_path_with_name(&location, &path) {
            // A run's logs come and go.
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            result => result?,
        }
        if !location.is_symlink()
            && let Ok(entries) = fs::read_dir(&location)
        {
            waiting.extend(entries.flatten().map(|entry| path.join(entry.file_name())));
        }
    }
    archive.into_inner()?.flush()?;
    Ok(file.sync_all()?)
}

/// Whether this is a file, directly in a task's folder, with the values of `sandbox.pass_env`.
fn has_values(path: &Path) -> bool {
    let names: Vec<_> = path.iter().map(|name| name.to_string_lossy()).collect();
    matches!(&names[..], [top, _task, name] if top == "tasks" && name.starts_with(VALUES_FILE))
}

/// Fills `home`, which has no tasks and of which the caller has sole use. Returns how many tasks came.
pub fn import(home: &Path, source: &Path) -> Result<usize, EngineError> {
    if Store::open(&home.join("store"), |_| {})?.last_sequence() > 0 {
        return Err(EngineError::Invalid(format!(
            "{} has tasks already. Import into a new GATE_HOME",
            home.display()
        )));
    }
    let unusable = |cause: &dyn std::fmt::Display| {
        EngineError::Invalid(format!("{} is not a whole export: {cause}", source.display()))
    };
    let staging = tempfile::tempdir_in(home)?;
    let mut archive =
        tar::Archive::new(BufReader::new(File::open(source).map_err(|error| unusable(&error))?));
    archive.unpack(staging.path()).map_err(|error| unusable(&error))?;
    // Tar itself can't tell an archive that was cut off between two entries, but then the closing blocks are missing.
    if io::copy(&mut archive.into_inner(), &mut io::sink())? == 0 {
        return Err(unusable(&"it ends early"));
    }

    let mut lines = BufReader::new(
        File::open(staging.path().join(RECORDS)).map_err(|_| unusable(&"it has no records"))?,
    )
    .lines();
    check_version(
        lines
            .next()
            .and_then(|line| line.ok()?.parse().ok())
            .ok_or_else(|| unusable(&"it has no version"))?,
        "the export",
    )?;
    let (store, mut tasks) = (Store::open(&staging.path().join("store"), |_| {})?, 0);
    let mut records = lines
        .map(|line| {
            serde_json::from_str::<(String, serde_json::Value)>(&line?)
                .map_err(|error| unusable(&error))
        })
        .peekable();
    while records.peek().is_some() {
        let batch: Vec<_> = records.by_ref().take(BATCH).collect::<Result<_, _>>()?;
        tasks += batch.iter().filter(|(key, _)| key.starts_with("task/")).count();
        store.load(batch)?;
    }
    drop(store);
    gate_snapshot::make_durable(staging.path())?;
    fs::create_dir_all(home.join("trees"))?;
    // The store goes last, so an import that is interrupted can simply be repeated.
    for folder in
        FOLDERS.into_iter().chain(["store"]).filter(|folder| staging.path().join(folder).exists())
    {
        let _ = fs::remove_dir_all(home.join(folder));
        fs::rename(staging.path().join(folder), home.join(folder))?;
    }
    File::open(home)?.sync_all()?;
    Ok(tasks)
}
