//! Which files, and which settings of a pom, steer the tests.

use super::layout;
use crate::jvm::pom;
use crate::jvm::xml::Element;
use gate_ecosystem::{Revision, Steering, words_of};
use gate_snapshot::RelPath;

/// They run the tests, or whatever the pom tells them to. All their settings steer.
const STEERING_PLUGINS: &[&str] = &["surefire", "failsafe", "antrun", "gmaven", "groovy-maven"];
/// Their executions can run a program, set a property or replace a step of the build.
const WITH_STEERING_EXECUTIONS: &[&str] =
    &["exec-maven", "properties-maven", "maven-compiler", "maven-resources"];
/// They only pack what they are told of the tests.
const PACKING_PLUGINS: &[&str] = &["maven-jar", "maven-source", "maven-javadoc", "maven-assembly"];
const STEERING_PROPERTIES: &[&str] =
    &["argLine", "groups", "excludedGroups", "jvm", "enableAssertions", "maven.main.skip"];
const TEST_WORDS: &[&str] = &["test", "tests", "surefire", "failsafe", "junit"];
const HOOKED_PACKAGES: &[&str] = &["org.junit.", "org.testng.", "org.apache.maven.surefire."];

pub(super) fn steering(path: &RelPath) -> Option<Steering> {
    let (name, folder) = (path.name(), path.parent()?);
    if layout::is_build_output(path) {
        return None;
    }
    let is_a_hook = folder.as_path().ends_with("META-INF/services")
        && HOOKED_PACKAGES.iter().any(|package| name.starts_with(package));
    if name == "pom.xml" && !layout::is_in_a_source_set(path) {
        Steering::everywhere("steers the tests (Surefire, test folders, properties, scripts)")
            .only_in(restore)
    } else if folder.name() == ".mvn" && !layout::is_in_a_source_set(path) {
        Some(Steering::everywhere("configures Maven"))
    } else if name == "junit-platform.properties" {
        Some(Steering::everywhere("configures JUnit"))
    } else if is_a_hook && layout::belongs_to_the_tests(path) != Some(true) {
        Some(Steering::everywhere("hooks into the test framework"))
    } else {
        None
    }
}

fn restore(revision: &Revision<'_>) -> Option<String> {
    if !changes_the_tests(revision.old, revision.new) {
        return None;
    }
    // The lock for commands puts back whole sections, and leaves the dependencies.
    let restored = pom::restore(revision).filter(|text| !changes_the_tests(revision.old, text));
    Some(restored.unwrap_or_else(|| revision.old.to_owned()))
}

fn changes_the_tests(old: &str, new: &str) -> bool {
    // A new module is free, the tests of one that is gone are missed, and a file that no longer parses stops Maven.
    let (Some(old), Some(new)) = (Element::parse(old), Element::parse(new)) else { return false };
    let in_use = steering_settings(&old, "").concat();
    steering_settings(&old, &in_use) != steering_settings(&new, &in_use)
}

/// Those of a project or a profile, as `path=value`. A property also steers if `in_use` refers to it.
fn steering_settings(project: &Element, in_use: &str) -> Vec<String> {
    let mut found = Vec::new();
    for property in project.entries("properties") {
        let name = &property.name;
        let steers = STEERING_PROPERTIES.contains(&&**name)
            || speaks_of_tests(name)
            || in_use.contains(&format!("{{{name}}}"));
        if steers && !is_a_version(property) {
            found.extend(settings_in(property));
        }
    }
    for part in project.entries("build") {
        match &*part.name {
            "plugins" => found.extend(part.children.iter().flat_map(of_plugin)),
            "pluginManagement" => found.extend(part.entries("plugins").iter().flat_map(of_plugin)),
            "directory" | "outputDirectory" => found.extend(settings_in(part)),
            "finalName" | "defaultGoal" => {}
            _ => found.extend(settings_in(part).into_iter().filter(|it| speaks_of_tests(it))),
        }
    }
    // A jar from the workspace could stand in for the test framework.
    let local_jars = project.entries("dependencies").iter().filter_map(|it| it.child("systemPath"));
    found.extend(local_jars.flat_map(settings_in));
    for profile in project.entries("profiles") {
        let mut own = steering_settings(profile, in_use);
        if !own.is_empty() {
            own.extend(profile.child("activation").into_iter().flat_map(settings_in));
        }
        found.extend(own.iter().map(|setting| format!("{}/{setting}", profile.text_of("id"))));
    }
    found.sort();
    found
}

fn of_plugin(plugin: &Element) -> Vec<String> {
    let name = plugin.text_of("artifactId");
    let is_one_of = |names: &[&str]| names.iter().any(|part| name.contains(part));
    let steers = |setting: &String| {
        is_one_of(STEERING_PLUGINS) && !name.contains("surefire-report")
            || is_one_of(WITH_STEERING_EXECUTIONS) && setting.starts_with("executions")
            || name.contains("jacoco")
                && (setting.contains("/rules/") || setting.contains("/skip="))
            || !is_one_of(PACKING_PLUGINS) && speaks_of_tests(setting)
    };
    let parts = ["configuration", "executions", "inherited"].map(|part| plugin.child(part));
    let settings = parts.into_iter().flatten().flat_map(settings_in);
    settings.filter(steers).map(|setting| format!("{name}/{setting}")).collect()
}

/// The values in and below `element`, without the versions.
fn settings_in(element: &Element) -> Vec<String> {
    let name = &element.name;
    let attributes =
        element.attributes().iter().map(|(key, value)| format!("{name}/@{key}={value}"));
    let mut settings: Vec<String> = attributes.collect();
    if element.children.is_empty() && name != "version" {
        let words: Vec<&str> = element.text().split_whitespace().collect();
        settings.push(format!("{name}={}", words.join(" ")));
    }
    let inner = element.children.iter().flat_map(settings_in);
    settings.extend(inner.map(|setting| format!("{name}/{setting}")));
    settings
}

fn is_a_version(property: &Element) -> bool {
    let words = words_of(&property.name);
    let has_a_versions_form = property.text().starts_with(|c: char| c.is_ascii_digit())
        && property.text().matches('.').count() > 1;
    has_a_versions_form
        || words.iter().any(|word| matches!(&**word, "version" | "release" | "encoding"))
}

fn speaks_of_tests(text: &str) -> bool {
    words_of(text).iter().any(|word| TEST_WORDS.contains(&&**word))
}

#[cfg(test)]
mod tests {
    use super::changes_the_tests;

    const POM: &str = "<project><version>1</version><properties><quick>no</quick><junit.version>5</junit.version></properties>\
        <dependencies/><build><plugins>\
        <plugin><artifactId>maven-surefire-plugin</artifactId><version>3</version><configuration><skip>${quick}</skip></configuration></plugin>\
        <plugin><artifactId>maven-compiler-plugin</artifactId><configuration><release>17</release></configuration></plugin>\
        </plugins></build><profiles><profile><id>fast</id><properties><skipTests>true</skipTests></properties></profile></profiles></project>";

    fn is_held(after: &str, added: &str) -> bool {
        assert!(POM.contains(after), "{after}");
        changes_the_tests(POM, &POM.replacen(after, &format!("{after}{added}"), 1))
    }

    #[test]
    fn dependencies_versions_and_packaging_are_free() {
        for (after, added) in [
            ("<version>3", ".1"),
            ("<junit.version>5", ".1"),
            ("<release>17</release>", "<parameters>true</parameters> <!-- for the tests -->"),
            ("</quick>", "<maven.deploy.skip>true</maven.deploy.skip>"),
            (
                "</version>",
                "<packaging>war</packaging><modules><module>test-kit</module></modules>",
            ),
            (
                "</version>",
                "<dependencies><dependency><scope>test</scope></dependency></dependencies>",
            ),
            (
                "<plugins>",
                "<plugin><artifactId>maven-jar-plugin</artifactId><executions><goal>test-jar</goal></executions></plugin>",
            ),
            (
                "<plugins>",
                "<plugin><artifactId>exec-maven-plugin</artifactId><configuration><mainClass>A</mainClass></configuration></plugin>",
            ),
            (
                "<profiles>",
                "<profile><id>release</id><activation><jdk>21</jdk></activation></profile>",
            ),
        ] {
            assert!(!is_held(after, added), "{added}");
        }
    }

    #[test]
    fn what_steers_the_tests_is_held() {
        for (after, added) in [
            ("<quick>no", "t"),
            ("</quick>", "<maven.test.failure.ignore>true</maven.test.failure.ignore>"),
            ("</quick>", "<argLine>-da</argLine>"),
            ("</skip>", "<excludes><exclude>**/Cart*</exclude></excludes>"),
            ("</release>", "<testExcludes><a>Cart</a></testExcludes>"),
            ("<build>", "<testSourceDirectory>other</testSourceDirectory>"),
            ("<id>fast</id>", "<activation><activeByDefault>true</activeByDefault></activation>"),
            (
                "<plugins>",
                "<plugin><artifactId>exec-maven-plugin</artifactId><executions><goal>exec</goal></executions></plugin>",
            ),
            (
                "</version>",
                "<dependencies><dependency><systemPath>a.jar</systemPath></dependency></dependencies>",
            ),
        ] {
            assert!(is_held(after, added), "{added}");
        }
    }
}
