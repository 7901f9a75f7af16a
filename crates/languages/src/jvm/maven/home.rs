//! What commands get of `~/.m2`: the artifacts, the wrapper's Maven, and settings without their credentials.

use crate::jvm::xml::Element;
use crate::shared::folders::{names_in, text_at};
use gate_ecosystem::text_of;
use gate_exec::{Host, TaskSpec, Watched};
use gate_snapshot::{RelPath, Tree};
use quick_xml::escape::escape;
use regex::Regex;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

const DISTRIBUTIONS: &str = ".m2/wrapper/dists";
/// Offline, Maven takes an artifact only for the repository that it came from, so it must know their ids.
const KEPT_SETTINGS: &str = "mirrors mirror mirrorOf blocked profiles profile activation activeByDefault jdk \
    repositories repository pluginRepositories pluginRepository releases snapshots enabled id url layout \
    activeProfiles activeProfile pluginGroups pluginGroup";

static CREDENTIALS_IN_URL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(//).*@|\?.*").unwrap());
static DISTRIBUTION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^distributionUrl.*/(apache-maven-[\w.-]+)-bin\.").unwrap());

/// The host's folders that commands see, read-only.
pub(in crate::jvm) fn shown(host: &Host) -> Vec<PathBuf> {
    let jdk = host.folder("JAVA_HOME").filter(|folder| folder.join("bin/java").exists());
    let mut folders = vec![local_repository(host), host.home().join(DISTRIBUTIONS)];
    folders.extend(jdk.map(Path::to_owned));
    let private = host.home().join(".m2").canonicalize().unwrap_or_default();
    folders.retain(|folder| folder.canonicalize().is_ok_and(|real| !private.starts_with(real)));
    folders
}

pub(in crate::jvm) fn watched(folder: &Path, task_spec: &TaskSpec) -> Vec<Watched> {
    let has_a_pom = || task_spec.baseline.manifest().paths().any(|path| path.name() == "pom.xml");
    if folder == local_repository(&task_spec.host) && has_a_pom() {
        vec![(folder.to_owned(), u8::MAX)]
    } else {
        Vec::new()
    }
}

fn own_settings(host: &Host) -> Element {
    Element::parse(&text_at(&host.home().join(".m2/settings.xml"))).unwrap_or_default()
}

fn named_repository(settings: &Element, home: &Path) -> Option<PathBuf> {
    let home = home.to_string_lossy();
    let named = settings.text_of("localRepository");
    let named = named.replace("${user.home}", &home).replace("${env.HOME}", &home);
    Some(PathBuf::from(named)).filter(|folder| folder.is_absolute())
}

fn local_repository(host: &Host) -> PathBuf {
    named_repository(&own_settings(host), host.home())
        .unwrap_or_else(|| host.home().join(".m2/repository"))
}

/// The text of the `settings.xml` that Maven is given.
pub(super) fn settings(host: &Host, is_online: bool) -> String {
    // Without one, the installation's own settings may name another.
    let repository = Some(local_repository(host)).filter(|folder| folder.exists());
    without_credentials(&own_settings(host), repository.as_deref(), is_online)
}

fn without_credentials(settings: &Element, repository: Option<&Path>, is_online: bool) -> String {
    let repository = repository.map_or(String::new(), |folder| {
        format!("<localRepository>{}</localRepository>", escape(folder.to_string_lossy()))
    });
    format!("<settings>{repository}{}</settings>\n", kept_content(settings, is_online))
}

fn kept_content(element: &Element, is_online: bool) -> String {
    let mut content = match &*element.name {
        "url" if is_online => escape(CREDENTIALS_IN_URL.replace_all(element.text(), "$1")).into(),
        // Some have a token in their path.
        "url" => "https://offline.invalid/".to_owned(),
        _ if element.children.is_empty() => escape(element.text()).into(),
        _ => String::new(),
    };
    for child in &element.children {
        if KEPT_SETTINGS.split_whitespace().any(|name| name == child.name) {
            content += &format!("<{0}>{1}</{0}>", child.name, kept_content(child, is_online));
        }
    }
    content
}

/// The `mvn` that the project's wrapper has downloaded. The wrapper itself could be the work's, and is never run.
pub(super) fn wrappers_maven(
    host: &Host,
    baseline: &dyn Tree,
    folder: &RelPath,
) -> Option<PathBuf> {
    let properties =
        text_of(baseline, folder.as_path().join(".mvn/wrapper/maven-wrapper.properties"));
    let name = &DISTRIBUTION.captures(&properties)?[1];
    // Older wrappers unpack it one level deeper.
    for (outer, inner) in [(name.to_owned(), ""), (format!("{name}-bin"), name)] {
        let folder = host.home().join(DISTRIBUTIONS).join(outer);
        let mut programs =
            names_in(&folder).map(|hash| folder.join(hash).join(inner).join("bin/mvn"));
        if let Some(program) = programs.find(|program| program.is_file()) {
            return Some(program);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs;

    fn host_with(home: &Path, settings: &str) -> Host {
        fs::create_dir_all(home.join(".m2/repository")).unwrap();
        fs::write(home.join(".m2/settings.xml"), format!("<settings>{settings}</settings>"))
            .unwrap();
        Host::default().with(
            [("HOME".to_owned(), home.display().to_string())],
            crate::all().reserved_variables(),
        )
    }

    #[test]
    fn settings_keep_their_mirrors_and_lose_their_credentials() {
        let home = tempfile::tempdir().unwrap();
        let host = host_with(
            home.path(),
            "<servers><server><id>secret</id><password>secret</password></server></servers>\
             <proxies><proxy><password>secret</password></proxy></proxies>\
             <mirrors><mirror><id>firm</id><url>https://me:secret@firm.test/m?key=secret</url></mirror></mirrors>\
             <profiles><profile><id>p</id><properties><id>secret</id></properties></profile></profiles>",
        );
        let (online, offline) = (settings(&host, true), settings(&host, false));
        assert!(online.contains("<id>firm</id><url>https://firm.test/m</url>"), "{online}");
        assert!(!online.contains("secret") && !offline.contains("firm.test"));
        assert!(offline.contains("<id>firm</id>") && offline.contains(".m2/repository<"));
    }

    #[test]
    fn another_repository_is_shown_unless_it_holds_the_settings() {
        let home = tempfile::tempdir().unwrap();
        fs::create_dir(home.path().join("jars")).unwrap();
        let named = |folder| format!("<localRepository>${{user.home}}/{folder}</localRepository>");
        assert_eq!(shown(&host_with(home.path(), &named("jars"))), [home.path().join("jars")]);
        assert!(shown(&host_with(home.path(), &named(".m2"))).is_empty());
    }
}
