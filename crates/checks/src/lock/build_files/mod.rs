//! Build files say both what the product is made of and how it is checked. Only the second is claimed, so that a new
//! source file, a dependency and an unrelated target take effect.

mod cmake;
mod gradle;
mod maven;
mod statements;

use super::{Claim, Strictness};
use crate::command::Reach;
use crate::command::makefile::{self, MakeCall, Statement};
use crate::lock::sections::Revision;
use gate_contract::any_match;
use gate_snapshot::RelPath;

pub(super) fn claims<'a>(reach: &'a Reach, path: &RelPath, role: &str) -> Vec<Claim<'a>> {
    let (name, reported) = (path.name(), Strictness::Reported);
    let uses = |programs: &[&str]| programs.iter().any(|program| reach.uses(program));
    let mut claims = Vec::new();
    for call in &reach.make_calls {
        if call.outranking_files.contains(path) {
            claims.push(Claim::whole(reported, role));
        } else if any_match(&call.files, path.as_path()) {
            claims.push(Claim::sections(reported, role, move |file| restore_makefile(file, call)));
        }
    }
    if uses(&["mvn", "mvnw"]) {
        if name == "pom.xml" {
            claims.push(Claim::sections(reported, role, maven::restore));
        } else if path.is_below_any(&[".mvn"]) {
            claims.push(Claim::whole(reported, role));
        }
    }
    if uses(&["gradle", "gradlew"]) {
        if path.is_below_any(&["buildSrc", "build-logic"]) || name == "gradle-wrapper.jar" {
            claims.push(Claim::whole(reported, role));
        } else if name.ends_with(".gradle")
            || name.ends_with(".gradle.kts")
            || name == "gradle.properties"
        {
            claims.push(Claim::sections(reported, role, gradle::restore));
        }
    }
    if uses(&["cmake", "ctest"]) {
        if matches!(&*name, "CMakePresets.json" | "CMakeUserPresets.json")
            || name.starts_with("CTest")
        {
            claims.push(Claim::whole(reported, role));
        } else if name == "CMakeLists.txt" || path.extension() == "cmake" {
            claims.push(Claim::sections(reported, role, cmake::restore));
        }
    }
    claims
}

fn restore_makefile(revision: &Revision<'_>, call: &MakeCall) -> Option<String> {
    let (old, new) = (makefile::split(revision.old), makefile::split(revision.new));
    let is_rule = |text: &&&str| matches!(makefile::parse(text), Statement::Rule { targets, .. } if !targets.starts_with('.'));
    let default_goal = new.iter().find(is_rule).filter(|_| call.takes_the_first_rule);
    let only_adds_sources = |text: &str| match makefile::parse(text) {
        Statement::Assignment { value, appends: true, .. } => {
            statements::are_sources(revision, value)
        }
        _ => false,
    };
    let steers = |text: &str| {
        default_goal == Some(&text) || call.depends_on(text) && !only_adds_sources(text)
    };
    let heading =
        |text: &str| text.split([':', '=', '\n']).next().unwrap_or_default().trim().to_owned();
    statements::restore(revision, &old, &new, steers, heading)
}

#[cfg(test)]
mod tests;
