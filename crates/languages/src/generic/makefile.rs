//! The statements of makefiles, and which of them a goal depends on.

use gate_contract::Pattern;
use gate_snapshot::{RelPath, Tree};
use regex::{Captures, Regex};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

/// In the order in which make looks for them.
const DEFAULT_NAMES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];
/// Variables that make or its built-in rules read, though no line refers to them.
const BUILT_IN_VARIABLES: &str = "SHELL .SHELLFLAGS MAKEFLAGS MAKE .DEFAULT_GOAL .RECIPEPREFIX VPATH PATH CC CXX CPP \
                                  CFLAGS CXXFLAGS CPPFLAGS LDFLAGS LDLIBS";
const DEEPEST_EXPANSION: usize = 8;
const LONGEST_EXPANSION: usize = 100_000;

static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$[({]([\w.-]+)(:[^(){}]*)?[)}]").unwrap());
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)^ *(?:override +)?(export +)?(?:define +([\w.-]+)[^\n]*\n|([\w.-]+)\s*([:+?!]*=))(.*)").unwrap()
});

pub(super) enum Statement<'a> {
    Assignment {
        name: &'a str,
        value: &'a str,
        appends: bool,
        is_exported: bool,
    },
    Rule {
        targets: &'a str,
        prerequisites: &'a str,
        recipe: String,
    },
    Include(&'a str),
    Comment,
    /// Such as a conditional.
    Other,
}

/// The text of each statement. A rule has its recipe, and a conditional's own lines are statements of their own.
pub(super) fn split(text: &str) -> Vec<&str> {
    let mut starts = Vec::new();
    let (mut offset, mut is_continued, mut is_in_definition) = (0, false, false);
    for line in text.split_inclusive('\n') {
        let content = line.trim();
        let belongs_to_the_last =
            is_continued || is_in_definition || line.starts_with('\t') || content.is_empty();
        if starts.is_empty() || !belongs_to_the_last && !content.starts_with('#') {
            starts.push(offset);
        }
        is_in_definition =
            (is_in_definition || content.starts_with("define ")) && content != "endef";
        is_continued = content.ends_with('\\');
        offset += line.len();
    }
    starts.push(text.len());
    starts.windows(2).map(|ends| &text[ends[0]..ends[1]]).collect()
}

pub(super) fn parse(statement: &str) -> Statement<'_> {
    if statement.lines().all(|line| line.trim().is_empty() || line.trim_start().starts_with('#')) {
        return Statement::Comment;
    }
    let line_ends = statement.match_indices('\n').map(|(at, _)| at);
    let end = line_ends.into_iter().find(|&at| !statement[..at].trim_end().ends_with('\\'));
    let (head, body) = statement.split_at(end.unwrap_or(statement.len()));
    let head = head.split('#').next().unwrap_or_default();
    if let Some(found) =
        ASSIGNMENT.captures(if head.starts_with("define ") { statement } else { head })
    {
        let part = |index: usize| found.get(index).map_or("", |part| part.as_str());
        return Statement::Assignment {
            name: if part(2).is_empty() { part(3) } else { part(2) },
            value: part(5).trim().trim_end_matches("endef"),
            appends: part(4) == "+=",
            is_exported: !part(1).is_empty(),
        };
    }
    match head.trim_start().split_once([' ', '\t']) {
        Some(("include" | "-include" | "sinclude", files)) => return Statement::Include(files),
        Some(("ifeq" | "ifneq" | "ifdef" | "ifndef" | "else" | "vpath", _)) => {
            return Statement::Other;
        }
        _ => {}
    }
    let Some((targets, rest)) = head.split_once(':').filter(|_| !head.starts_with("$(eval")) else {
        return Statement::Other;
    };
    let (prerequisites, first_line) = rest.split_once(';').unwrap_or((rest, ""));
    Statement::Rule {
        targets,
        prerequisites: prerequisites.trim_start_matches(':'),
        recipe: format!("{first_line}{body}"),
    }
}

/// What one call of make depends on.
#[derive(Clone, Debug, Default)]
pub(super) struct MakeCall {
    /// The makefiles that it reads, or would read if they existed.
    pub files: Vec<Pattern>,
    /// Files that don't exist, and would take the place of the makefile or have a goal count as done.
    pub outranking_files: Vec<RelPath>,
    pub targets: BTreeSet<String>,
    pub variables: BTreeSet<String>,
    /// No goal is named, so the first rule gives it.
    pub takes_the_first_rule: bool,
    /// The shell lines that it may run.
    pub recipes: Vec<String>,
    pub exported: BTreeMap<String, String>,
    values: BTreeMap<String, String>,
}

impl MakeCall {
    pub fn read(tree: &dyn Tree, folder: &RelPath, file: Option<&str>, goals: &[&str]) -> Self {
        let mut call = Self { takes_the_first_rule: goals.is_empty(), ..Self::default() };
        call.values.extend(
            [("MAKE", "make"), ("CURDIR", ".")].map(|(name, value)| (name.into(), value.into())),
        );
        call.variables.extend(BUILT_IN_VARIABLES.split_whitespace().map(str::to_owned));
        let mut statements = Vec::new();
        for name in file.map_or(DEFAULT_NAMES.to_vec(), |file| vec![file]) {
            call.include(tree, folder, name, &mut statements);
            if !statements.is_empty() {
                break;
            }
            call.outranking_files.extend(folder.resolve(name));
        }
        let like_goals = goals.iter().filter_map(|goal| folder.resolve(goal));
        call.outranking_files.extend(like_goals.filter(|path| !tree.manifest().contains(path)));
        call.targets.extend(goals.iter().map(|goal| (*goal).to_owned()));
        if goals.is_empty() {
            call.targets.extend(call.default_goal(&statements));
        }
        // Each statement that matters can make others matter.
        let mut unused: Vec<&String> = statements.iter().collect();
        loop {
            let (used, rest): (Vec<_>, Vec<_>) =
                unused.iter().partition(|statement| call.depends_on(statement));
            if used.is_empty() {
                return call;
            }
            used.iter().for_each(|statement: &&String| call.take_in(statement));
            unused = rest;
        }
    }

    fn include(
        &mut self,
        tree: &dyn Tree,
        folder: &RelPath,
        name: &str,
        statements: &mut Vec<String>,
    ) {
        let Some(Ok(pattern)) =
            folder.resolve(name).map(|path| path.to_string().parse::<Pattern>())
        else {
            return;
        };
        if self.files.contains(&pattern) || pattern.as_str() == folder.to_string() {
            return;
        }
        self.files.push(pattern.clone());
        for path in tree.manifest().paths().filter(|path| pattern.matches(path.as_path())) {
            for statement in split(&tree.text_or_empty(path)) {
                match parse(statement) {
                    Statement::Assignment { name, value, appends, .. } => {
                        let known =
                            self.values.get(name).filter(|_| appends).cloned().unwrap_or_default();
                        self.values
                            .insert(name.to_owned(), format!("{known} {value}").trim().to_owned());
                    }
                    Statement::Include(files) => {
                        for name in self.included_names(files) {
                            self.include(tree, folder, &name, statements);
                        }
                    }
                    _ => {}
                }
                statements.push(statement.to_owned());
            }
        }
    }

    /// Where a function computes the name, any file that is called like a part of a makefile may be meant.
    fn included_names(&self, files: &str) -> Vec<String> {
        let expanded = self.expand(files).replace("$(wildcard ", "");
        let name = |word: &str| {
            if word.contains('$') { "**/*.mk".to_owned() } else { word.trim_matches(')').into() }
        };
        expanded.split_whitespace().filter(|word| *word != "\\").map(name).collect()
    }

    fn default_goal(&self, statements: &[String]) -> Option<String> {
        let first_target = statements.iter().find_map(|statement| match parse(statement) {
            Statement::Rule { targets, .. }
                if !targets.starts_with('.') && !targets.contains('%') =>
            {
                self.expand(targets).split_whitespace().next().map(str::to_owned)
            }
            _ => None,
        });
        self.values.get(".DEFAULT_GOAL").cloned().or(first_target)
    }

    /// Whether `statement` can change what this call does.
    pub fn depends_on(&self, statement: &str) -> bool {
        match parse(statement) {
            Statement::Assignment { name, is_exported, .. } => {
                is_exported || self.variables.contains(name)
            }
            Statement::Rule { targets, .. } => {
                self.expand(targets).split_whitespace().any(|target| {
                    let is_special =
                        target.starts_with('.') && target != ".PHONY" && !target.contains('/');
                    is_special || target.contains(['%', '$']) || self.targets.contains(target)
                })
            }
            Statement::Include(_) | Statement::Other => true,
            Statement::Comment => false,
        }
    }

    fn take_in(&mut self, statement: &str) {
        let after_a_call =
            statement.split("$(call ").skip(1).filter_map(|rest| rest.split([',', ')']).next());
        let references = REFERENCE.captures_iter(statement).map(|found| found[1].to_owned());
        self.variables.extend(references.chain(after_a_call.map(str::to_owned)));
        match parse(statement) {
            Statement::Rule { prerequisites, recipe, .. } => {
                self.targets
                    .extend(self.expand(prerequisites).split_whitespace().map(str::to_owned));
                self.add_recipe(&recipe);
            }
            Statement::Assignment { name, value, is_exported: true, .. } => {
                self.exported.insert(name.to_owned(), self.expand(value));
            }
            // The lines of a recipe that follow a conditional.
            Statement::Other => self.add_recipe(statement.split_once('\n').unwrap_or_default().1),
            _ => {}
        }
    }

    fn add_recipe(&mut self, recipe: &str) {
        let lines =
            self.expand(recipe).replace("\\\r\n", " ").replace("\\\n", " ").replace("$$", "$");
        self.recipes.extend(
            lines.lines().map(|line| line.trim().trim_start_matches(['@', '-', '+']).to_owned()),
        );
    }

    fn expand(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for _ in 0..DEEPEST_EXPANSION {
            if !text.contains('$') {
                break;
            }
            let mut room = LONGEST_EXPANSION;
            let value = |found: &Captures<'_>| {
                let value = self
                    .values
                    .get(&found[1])
                    .filter(|value| value.len() <= room)
                    .cloned()
                    .unwrap_or_default();
                room -= value.len();
                value
            };
            text = REFERENCE.replace_all(&text, value).into_owned();
        }
        text
    }
}
