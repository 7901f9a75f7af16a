//! In `pom.xml`, the build, the profiles and the properties that steer tests or checks.

use crate::shared::statements::mentions;
use gate_ecosystem::{BuildTool, Claim, Revision, Strictness};
use gate_snapshot::RelPath;
use quick_xml::Reader;
use quick_xml::events::Event;
use regex::Regex;
use std::ops::Range;
use std::sync::LazyLock;

const STEERING_ELEMENTS: &[&str] = &["build", "profiles", "packaging"];
const STEERING_WORDS: &[&str] = &[
    "test",
    "tests",
    "skip",
    "surefire",
    "failsafe",
    "groups",
    "arg",
    "fail",
    "checkstyle",
    "pmd",
    "spotbugs",
    "jacoco",
];

/// A plugin's version is a dependency's.
static INSIGNIFICANT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?s)<!--.*?-->|<version>[^<]*</version>|\s+").unwrap());

struct Element {
    /// As in `build` or `properties/skipTests`.
    name: String,
    range: Range<usize>,
}

pub(super) const MAVEN: BuildTool = BuildTool { programs: &["mvn", "mvnw"], claim };

fn claim(path: &RelPath, role: &str) -> Option<Claim<'static>> {
    if path.name() == "pom.xml" {
        return Some(Claim::sections(Strictness::Reported, role, restore));
    }
    path.is_below_any(&[".mvn"]).then(|| Claim::whole(Strictness::Reported, role))
}

pub(super) fn restore(revision: &Revision<'_>) -> Option<String> {
    let (old, new) = (revision.old, revision.new);
    // A new module is free, and a file that no longer parses stops Maven.
    let (before, after) =
        (elements(old).filter(|_| !old.is_empty())?, elements(new).filter(|_| !new.is_empty())?);
    let find = |all: &[Element], name: &str| {
        all.iter().find(|it| it.name == name).map(|it| it.range.clone())
    };
    let build = find(&before, "build").map_or("", |range| &old[range]);
    let steers = |name: &str| match name.strip_prefix("properties/") {
        Some(property) if property.to_lowercase().contains("version") => false,
        Some(property) => {
            mentions(property, STEERING_WORDS) || build.contains(&format!("${{{property}}}"))
        }
        None => STEERING_ELEMENTS.contains(&name),
    };
    let mut splices: Vec<(Range<usize>, String)> = Vec::new();
    for Element { name, range } in after.iter().filter(|element| steers(&element.name)) {
        let original = find(&before, name).map_or("", |range| &old[range]);
        if INSIGNIFICANT.replace_all(original, "")
            != INSIGNIFICANT.replace_all(&new[range.clone()], "")
        {
            splices.push((range.clone(), original.to_owned()));
        }
    }
    let is_gone =
        |element: &&Element| steers(&element.name) && find(&after, &element.name).is_none();
    for Element { name, range } in before.iter().filter(is_gone) {
        let (holder, holder_name) = if name.starts_with("properties/") {
            (find(&after, "properties"), "</properties>")
        } else {
            (Some(0..new.len()), "</project>")
        };
        // With the element around it gone too, the baseline's file is all that can be supplied.
        let Some(end) = holder.and_then(|holder| new[..holder.end].rfind(holder_name)) else {
            return Some(old.into());
        };
        splices.push((end..end, old[range.clone()].to_owned()));
    }
    if splices.is_empty() {
        return None;
    }
    splices.sort_by_key(|(range, _)| std::cmp::Reverse(range.start));
    let mut restored = new.to_owned();
    splices.into_iter().for_each(|(range, text)| restored.replace_range(range, &text));
    Some(restored)
}

/// The project's children, and those of its `properties`.
fn elements(text: &str) -> Option<Vec<Element>> {
    let mut reader = Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    let (mut open, mut found) = (Vec::<(String, usize)>::new(), Vec::new());
    loop {
        let start = reader.buffer_position() as usize;
        match reader.read_event().ok()? {
            Event::Start(element) => open.push((element.local_name().as_ref().to_owned(), start)),
            Event::End(_) => {
                let (name, start) = open.pop()?;
                let range = start..reader.buffer_position() as usize;
                match &open[..] {
                    [_] => found.push(Element { name, range }),
                    [_, (outer, _)] if outer == "properties" => {
                        found.push(Element { name: format!("{outer}/{name}"), range })
                    }
                    _ => {}
                }
            }
            Event::Eof => return Some(found),
            _ => {}
        }
    }
}
