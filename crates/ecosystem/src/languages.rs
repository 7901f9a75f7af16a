//! The list of languages that the checks are handed, and the questions that any of them may answer.

use crate::comments::CommentMarks;
use crate::failure_signs::SignKind;
use crate::invocation::{CommandRules, Invocation};
use crate::language::Language;
use crate::syntax::Syntax;
use crate::test_runner::TestRunner;
use gate_contract::{Contract, ContractError, ReservedVariables, Runner};
use gate_exec::{Toolchain, Toolchains};
use gate_snapshot::{KnownFiles, RelPath, Tree};
use regex::{Regex, RegexSet};
use std::sync::OnceLock;

static UNKNOWN_SYNTAX: Syntax = Syntax::new(&[], CommentMarks::NONE);

pub struct Languages {
    all: &'static [&'static Language],
    toolchains: Vec<&'static Toolchain>,
    known_files: KnownFiles,
    reserved_variables: ReservedVariables,
    command_rules: Vec<&'static CommandRules>,
    /// Compiled when the first test has failed.
    shapes: OnceLock<Vec<(Regex, SignKind)>>,
    module_not_found: OnceLock<RegexSet>,
}

impl Languages {
    /// Where two of them could answer, the earlier one does.
    pub fn new(all: &'static [&'static Language]) -> Self {
        let (mut tool_variables, mut command_variables) = (Vec::new(), Vec::new());
        for language in all {
            tool_variables.extend(language.toolchain.tool_variables);
            command_variables.extend(language.toolchain.command_variables);
        }
        let search_variables =
            all.iter().flat_map(|language| language.toolchain.search_variables).copied().collect();
        Self {
            all,
            toolchains: all.iter().map(|language| &language.toolchain).collect(),
            known_files: KnownFiles::new(all.iter().map(|language| &language.toolchain.files)),
            reserved_variables: ReservedVariables::new(&tool_variables, &command_variables)
                .with_search_variables(search_variables),
            command_rules: all.iter().map(|language| &language.commands).collect(),
            shapes: OnceLock::new(),
            module_not_found: OnceLock::new(),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &'static Language> + Clone + use<> {
        self.all.iter().copied()
    }

    /// The entries that each has in one list.
    pub fn all<T: 'static>(
        &self,
        list: fn(&'static Language) -> &'static [T],
    ) -> impl Iterator<Item = &'static T> + Clone + use<T> {
        self.iter().flat_map(list)
    }

    /// Whether one of them has `word` in that list.
    pub fn lists(
        &self,
        word: &str,
        list: fn(&'static Language) -> &'static [&'static str],
    ) -> bool {
        self.all(list).any(|listed| *listed == word)
    }

    pub fn toolchains(&'static self) -> Toolchains {
        Toolchains {
            list: &self.toolchains,
            known_files: &self.known_files,
            reserved_variables: &self.reserved_variables,
        }
    }

    pub fn known_files(&self) -> &KnownFiles {
        &self.known_files
    }

    pub fn is_code(&self, path: &RelPath) -> bool {
        self.known_files.is_code(path)
    }

    pub fn reserved_variables(&self) -> &ReservedVariables {
        &self.reserved_variables
    }

    /// [`Contract::parse`], with the variables that these languages reserve.
    pub fn parse_contract(&self, name: &str, text: &str) -> Result<Contract, ContractError> {
        Contract::parse(name, text, &self.reserved_variables)
    }

    pub fn test_runners(&self) -> impl Iterator<Item = &'static dyn TestRunner> + use<> {
        self.all(|it| it.test_runners).copied()
    }

    pub fn of_runner(&self, runner: Runner) -> Option<&'static Language> {
        self.iter().find(|language| language.test_runners.iter().any(|it| it.name() == runner))
    }

    /// Whether a file with this name can steer any test runner.
    pub fn steers_a_test_runner(&self, path: &RelPath) -> bool {
        self.test_runners().any(|runner| runner.steering(path).is_some())
    }

    /// A call in the workspace that has only these arguments. With none, it stands for the contract's shell.
    pub fn call_with(&'static self, arguments: Vec<String>) -> Invocation {
        Invocation::new(&self.command_rules, self.toolchains(), arguments)
    }

    pub fn syntax_of(&self, path: &RelPath) -> &'static Syntax {
        self.syntax_for(path.extension())
    }

    /// Comments are known in any letter case, and in files that go by their name.
    pub fn lines_of_code(&self, path: &RelPath, text: &str) -> usize {
        let ending = if path.extension().is_empty() {
            path.name().to_lowercase()
        } else {
            path.extension().to_lowercase()
        };
        self.syntax_for(&ending).lines_of_code(text)
    }

    fn syntax_for(&self, ending: &str) -> &'static Syntax {
        self.all(|it| it.syntaxes)
            .find(|syntax| syntax.endings.contains(&ending))
            .unwrap_or(&UNKNOWN_SYNTAX)
    }

    /// The project's own files that `path` imports, as far as its text tells.
    pub fn local_imports(&self, tree: &dyn Tree, path: &RelPath) -> Vec<RelPath> {
        self.syntax_of(path).imports.map(|imports| imports(tree, path)).unwrap_or_default()
    }

    /// Whether `folder` has the file that makes it a module of the product.
    pub fn is_a_module(&self, tree: &dyn Tree, folder: &RelPath) -> bool {
        self.iter()
            .filter_map(|it| it.layout.module_marker)
            .any(|name| tree.manifest().contains(&folder.child(name)))
    }

    pub fn is_a_module_marker(&self, path: &RelPath) -> bool {
        self.iter().any(|it| it.layout.module_marker == Some(&path.name()))
    }

    pub fn shapes_of_failures(&self) -> &[(Regex, SignKind)] {
        let compile = |(shape, kind): &(&str, SignKind)| {
            (Regex::new(shape).expect("a test compiles each"), *kind)
        };
        self.shapes.get_or_init(|| self.all(|it| it.failure_signs.shapes).map(compile).collect())
    }

    pub fn says_a_module_is_missing(&self, message: &str) -> bool {
        let compile = || {
            RegexSet::new(self.all(|it| it.failure_signs.module_not_found))
                .expect("a test compiles each")
        };
        self.module_not_found.get_or_init(compile).is_match(message)
    }
}
