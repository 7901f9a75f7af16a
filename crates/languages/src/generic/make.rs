//! The calls of make that a command leads to. A makefile is free but for what their goals depend on.

use super::makefile;
use super::makefile::{MakeCall, Statement};
use crate::shared::statements;
use gate_contract::any_match;
use gate_ecosystem::{Claim, Invocation, Revision, Strictness, TaskReader, TaskStep};
use gate_snapshot::{RelPath, Tree};
use std::path::Path;

#[derive(Default)]
pub(super) struct MakeCalls(Vec<MakeCall>);

impl TaskReader for MakeCalls {
    fn follow(&mut self, make: &Invocation, tree: &dyn Tree, workspace: &Path) -> Vec<TaskStep> {
        if !matches!(make.name(), "make" | "gmake") {
            return Vec::new();
        }
        let (folder, file) =
            (make.value_of(&["-C", "--directory"]), make.value_of(&["-f", "--file", "--makefile"]));
        let is_goal = |word: &&str| {
            !word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
                && !word.contains(['=', '>', '$'])
                && ![folder, file].contains(&Some(word))
        };
        let goals: Vec<&str> = make.arguments.iter().map(String::as_str).filter(is_goal).collect();
        let folder = make.folder.join(folder.unwrap_or("."));
        let Some(folder) = RelPath::new(folder.strip_prefix(workspace).unwrap_or(&folder)) else {
            return Vec::new();
        };
        let call = MakeCall::read(tree, &folder, file, &goals);
        if self.0.iter().any(|known| (&known.files, &known.targets) == (&call.files, &call.targets))
        {
            return Vec::new();
        }
        self.0.push(call.clone());
        let mut around = make.in_folder(&folder);
        around.variables.extend(call.exported);
        call.recipes.into_iter().map(|line| TaskStep::Line(line, around.clone())).collect()
    }

    fn claims(&self, path: &RelPath, role: &str) -> Vec<Claim<'_>> {
        let mut claims = Vec::new();
        for call in &self.0 {
            if call.outranking_files.contains(path) {
                claims.push(Claim::whole(Strictness::Reported, role));
            } else if any_match(&call.files, path.as_path()) {
                claims.push(Claim::sections(Strictness::Reported, role, move |file| {
                    restore_makefile(file, call)
                }));
            }
        }
        claims
    }

    fn has_read(&self, path: &RelPath) -> bool {
        self.0.iter().any(|call| any_match(&call.files, path.as_path()))
    }
}

fn restore_makefile(revision: &Revision<'_>, call: &MakeCall) -> Option<String> {
    let (old, new) = (makefile::split(revision.old), makefile::split(revision.new));
    let is_rule = |text: &&&str| matches!(makefile::parse(text), Statement::Rule { targets, .. } if !targets.starts_with('.'));
    let default_goal = if call.takes_the_first_rule { new.iter().find(is_rule) } else { None };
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
