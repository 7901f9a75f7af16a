//! Go compiles its standard library on first use, which takes far longer than most suites.

use crate::GateError;
use crate::executor::{Executor, GATE_FOLDER, add_file};
use gate_contract::Timeout;
use gate_sandbox::{End, Layer, Stack};
use gate_snapshot::{Digest, Stat};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::Path;

const WARM_UP: &str = "package warm\n\nimport (\n\t_ \"encoding/json\"\n\t_ \"os/exec\"\n\t\"testing\"\n)\n\nfunc TestWarm(*testing.T) {}\n";

/// Sets Go's variables in `environment`, and returns a build cache to which no project's code has ever written.
pub(crate) fn go_cache(
    executor: &Executor<'_>,
    go: &Path,
    environment: &mut BTreeMap<OsString, OsString>,
) -> Result<Stack, GateError> {
    let at = Path::new(GATE_FOLDER).join("go-cache");
    environment.insert("GOCACHE".into(), at.clone().into());
    if !executor.task_spec.contract.sandbox.network {
        environment.insert("GOPROXY".into(), "off".into());
    }
    let folder = executor.task_spec.cache.folder().join(format!(
        "go-{}",
        Digest::of(format!("{go:?} {:?}", Stat::of(&go.metadata()?))).hex()
    ));
    fs::create_dir_all(&folder)?;
    let (files, is_warm, lock) =
        (folder.join("files"), folder.join("warm"), File::create(folder.join("lock"))?);
    lock.lock()?;
    if !is_warm.exists() {
        fs::create_dir_all(&files)?;
        let mut job = executor.job_without_project([go.as_os_str(), "test".as_ref()]);
        add_file(&mut job, "warm/go.mod", "module warm\n");
        job.directory = add_file(&mut job, "warm/warm_test.go", WARM_UP).with_file_name("");
        job.environment.insert("GOCACHE".into(), at.clone().into());
        job.view.writable.push((files.clone(), at.clone()));
        if executor.run(None, &job, Timeout::DEFAULT)?.end == End::Exited(0) {
            File::create(is_warm)?;
        }
    }
    Ok(Stack { at, layers: vec![Layer::Files(files)], keep_writes: false, is_large: false })
}
