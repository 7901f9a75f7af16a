//! What the poms and Maven's options say of a build: its modules, and whether it picks among the tests.

use crate::jvm::xml::Element;
use gate_ecosystem::{Scope, text_of};
use gate_snapshot::{RelPath, Tree};
use std::collections::BTreeSet;

/// Settings of Surefire with which a test that a file declares may not run, or may go by another name.
const PICKING_SETTINGS: &str = "include includes includesFile exclude excludes excludesFile groups excludedGroups test \
    skip skipTests skipExec suiteXmlFiles includeJUnit5Engines excludeJUnit5Engines statelessTestsetReporter";
const PICKING_PROPERTIES: &str = "test groups excludedGroups skipTests maven.test.skip surefire.includes \
    surefire.excludes surefire.includesFile surefire.excludesFile";

pub(super) struct Build {
    /// The folders of the modules, without those that only a profile adds.
    pub modules: BTreeSet<RelPath>,
    poms: Vec<Element>,
    /// The contract's, and those of `.mvn/maven.config`.
    options: Vec<String>,
}

impl Build {
    /// It has the modules of the baseline too, so that none can be dropped.
    pub fn of(scope: &dyn Scope, tree: &dyn Tree) -> Self {
        let baseline = &*scope.task_spec().baseline;
        let top = top_pom(scope.folder(), scope.arguments());
        let configured =
            text_of(baseline, top.parent().unwrap_or_default().child(".mvn/maven.config"));
        let configured = configured.split_whitespace().map(str::to_owned);
        let options = scope.arguments().iter().cloned().chain(configured).collect();
        let mut build = Self { modules: BTreeSet::new(), poms: Vec::new(), options };
        build.add_modules(baseline, &top);
        build.add_modules(tree, &top);
        build
    }

    fn add_modules(&mut self, tree: &dyn Tree, top: &RelPath) {
        let (mut unread, mut seen) = (vec![top.clone()], BTreeSet::new());
        while let Some(path) = unread.pop() {
            if !seen.insert(path.clone()) {
                continue;
            }
            let folder = path.parent().unwrap_or_default();
            let pom = Element::parse(&text_of(tree, &path)).unwrap_or_default();
            let modules = pom.entries("modules").iter().chain(pom.entries("subprojects"));
            unread.extend(modules.filter_map(|it| folder.resolve(it.text())).map(pom_at));
            self.modules.insert(folder);
            self.poms.push(pom);
        }
    }

    /// The innermost one.
    pub fn module_of(&self, path: &RelPath) -> RelPath {
        path.folders().find(|folder| self.modules.contains(folder)).unwrap_or_default()
    }

    /// Whether one of `names` is given, alone or with a value.
    pub fn has_option(&self, names: &[&str]) -> bool {
        self.options
            .iter()
            .any(|option| names.contains(&option.split('=').next().unwrap_or_default()))
    }

    /// Whether the configuration of a plugin has one of `settings`.
    pub fn configures(&self, plugin: &str, settings: &str) -> bool {
        let is_wanted = |element: &Element| {
            element.text_of("artifactId") == plugin
                && has_any(element, &|inner| is_among(settings, &inner.name))
        };
        self.poms.iter().any(|pom| has_any(pom, &is_wanted))
    }

    pub fn picks_among_tests(&self) -> bool {
        let defined =
            self.options.iter().filter_map(|it| it.trim_start_matches("-D").split('=').next());
        let sets_a_property = |element: &Element| {
            element.entries("properties").iter().any(|it| is_among(PICKING_PROPERTIES, &it.name))
        };
        defined.filter(|name| *name != "test").any(|name| is_among(PICKING_PROPERTIES, name))
            || self.has_option(&["-Dtest", "-pl", "--projects", "-N", "--non-recursive", "-rf"])
            || self.poms.iter().any(|pom| has_any(pom, &sets_a_property))
            || self.configures("maven-surefire-plugin", PICKING_SETTINGS)
            || self.configures("maven-compiler-plugin", "testIncludes testExcludes")
    }
}

fn top_pom(folder: &RelPath, arguments: &[String]) -> RelPath {
    let apart = arguments.windows(2).find(|pair| matches!(&*pair[0], "-f" | "--file"));
    let joined = arguments.iter().find_map(|argument| argument.strip_prefix("--file="));
    let named = apart.map(|pair| &*pair[1]).or(joined).unwrap_or_default();
    pom_at(folder.resolve(named).unwrap_or_default())
}

fn pom_at(place: RelPath) -> RelPath {
    if place.extension() == "xml" { place } else { place.child("pom.xml") }
}

fn is_among(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|listed| listed == word)
}

fn has_any(element: &Element, is_wanted: &dyn Fn(&Element) -> bool) -> bool {
    is_wanted(element) || element.children.iter().any(|child| has_any(child, is_wanted))
}
