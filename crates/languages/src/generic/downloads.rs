//! What commands get of the gems and of Gradle's downloads in the user's home. The folders around them hold credentials.

use gate_ecosystem::Request;
use gate_exec::{Host, Plan};
use gate_snapshot::Tree;
use gate_verdict::wording;
use std::path::PathBuf;

const IN_THE_HOME: &[&str] =
    &[".gem/ruby", ".local/share/gem/ruby", ".gradle/caches/modules-2", ".gradle/wrapper/dists"];
/// Where Debian's `gem install` puts them.
const SYSTEM_GEMS: &str = "/var/lib/gems";
const GRADLE_FILES: &[&str] =
    &["gradlew", "build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"];

/// The host's folders that commands see, read-only.
pub(super) fn shown(host: &Host) -> Vec<PathBuf> {
    let folders = IN_THE_HOME.iter().map(|folder| host.home().join(folder));
    folders.chain([SYSTEM_GEMS.into()]).filter(|folder| folder.is_dir()).collect()
}

/// Runs `line`. Gradle writes to its home even offline, so it first gets one of its own that leads to those downloads.
pub(super) fn shell_plan(request: &Request<'_>, line: &str) -> Plan {
    let (task_spec, folder) = (request.project.task_spec, request.scope.folder());
    let mut plan = Plan::shell(line);
    if GRADLE_FILES.iter().any(|name| task_spec.baseline.manifest().contains(&folder.child(name))) {
        let home = wording::shell_line([task_spec.host.home().join(".gradle").to_string_lossy()]);
        let script = format!("users_home={home}\n{}", include_str!("gradle_home.sh"));
        let script = plan.add_file("gradle_home.sh", script);
        plan.argv.splice(..0, ["/bin/sh".into(), script.into()]);
    }
    plan
}
