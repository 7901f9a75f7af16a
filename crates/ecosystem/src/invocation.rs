//! The commands of a shell line, and what each is known to run.

use gate_exec::Toolchains;
use gate_snapshot::RelPath;
use std::collections::BTreeMap;
use std::path::PathBuf;

const SHELLS: &[&str] = &["sh", "bash", "dash", "zsh"];
/// The shell's own commands that run a script.
const SOURCING: &[&str] = &[".", "source"];

/// What one language knows about command lines.
pub struct CommandRules {
    /// Whether a program of this name runs the script that it is given.
    pub is_interpreter: fn(&str) -> bool,
    /// A program with such an ending is a script of the project, even without a folder.
    pub script_endings: &'static [&'static str],
    /// The tool that an interpreter is told to run, where that is not the project's script.
    pub tool: for<'a> fn(&'a Invocation) -> Option<&'a str>,
    /// The files that it would run, where those are not named by their path.
    pub scripts: fn(&Invocation) -> Option<Vec<String>>,
    /// The files, folders and globs in which it is told to look for tests. `None` unless it runs tests.
    pub test_targets: fn(&Invocation) -> Option<Vec<String>>,
    /// Whether such a command takes this file for a part of the tests.
    pub is_test_file: fn(&RelPath) -> bool,
    /// Options whose value is a file that the program loads.
    pub loading_options: &'static [&'static str],
    /// Other options whose value can look like a test's path.
    pub options_with_a_value: &'static [&'static str],
    /// The commands by which a project may run its tests, the likeliest first.
    pub usual_test_commands: &'static [&'static str],
    /// A test script's value for these is not taken over, since the sandbox has its own.
    pub own_variables: &'static [&'static str],
}

impl CommandRules {
    pub const NONE: Self = Self {
        is_interpreter: |_| false,
        script_endings: &[],
        tool: |_| None,
        scripts: |_| None,
        test_targets: |_| None,
        is_test_file: |_| false,
        loading_options: &[],
        options_with_a_value: &[],
        usual_test_commands: &[],
        own_variables: &[],
    };
}

/// One program with its arguments.
#[derive(Clone)]
pub struct Invocation {
    /// Where it runs, relative to the workspace unless a `cd` has named an absolute path.
    pub folder: PathBuf,
    /// Those that the line, or a command around it, sets for it.
    pub variables: BTreeMap<String, String>,
    /// The words before the program, such as `pdm` and `run`.
    pub launchers: Vec<String>,
    pub program: String,
    pub arguments: Vec<String>,
    rules: &'static [&'static CommandRules],
    toolchains: Toolchains,
}

fn assignments(words: &[String]) -> impl Iterator<Item = (String, String)> {
    let is_name = |name: &str| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    let pairs = words.iter().filter_map(|word| word.split_once('='));
    pairs
        .filter(move |(name, _)| is_name(name))
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
}

/// A variable's value in a script that runs in `folder`. `None` where the value depends on more than the folder, which only a shell or a task runner could work out.
pub fn spell_out(value: &str, folder: &str) -> Option<String> {
    let spellings = ["${PWD}", "$PWD"];
    let value = spellings.iter().fold(value.to_owned(), |value, spelling| {
        value.replace(spelling, folder.trim_end_matches('/'))
    });
    // As in `PYTHONPATH=src:$PYTHONPATH`.
    let value = value
        .split_once(":$")
        .filter(|(_, rest)| rest.contains("PATH"))
        .map_or(&*value, |(own, _)| own);
    (!value.contains(['$', '{', '`'])).then(|| value.to_owned())
}

impl Invocation {
    pub(crate) fn new(
        rules: &'static [&'static CommandRules],
        toolchains: Toolchains,
        arguments: Vec<String>,
    ) -> Self {
        let (folder, variables, launchers, program) = Default::default();
        Self { folder, variables, launchers, program, arguments, rules, toolchains }
    }

    /// The commands of `line`, which inherit its folder and its variables.
    pub fn calls_in(&self, line: &str) -> Vec<Self> {
        let (mut folder, mut exported) = (self.folder.clone(), self.variables.clone());
        let mut found = Vec::new();
        for command in self.toolchains.commands_in(line) {
            if !command.changes_the_shell() {
                found.push(Self {
                    folder: folder.clone(),
                    variables: exported
                        .clone()
                        .into_iter()
                        .chain(assignments(&command.prefixes))
                        .collect(),
                    launchers: command.prefixes,
                    program: command.program,
                    arguments: command.arguments,
                    ..*self
                });
            } else if command.program == "cd" {
                folder.extend(command.arguments);
            } else {
                exported.extend(assignments(&command.arguments));
            }
        }
        found
    }

    /// The same, in another folder.
    pub fn in_folder(&self, folder: &RelPath) -> Self {
        Self { folder: folder.as_path().to_owned(), ..self.clone() }
    }

    /// Whether this is an option whose value can look like a test's path.
    pub fn takes_a_path(&self, option: &str) -> bool {
        self.rules.iter().any(|it| {
            it.loading_options.contains(&option) || it.options_with_a_value.contains(&option)
        })
    }

    /// The program without its folder.
    pub fn name(&self) -> &str {
        self.program.rsplit('/').next().unwrap_or_default()
    }

    /// What really runs: the tool that an interpreter is given, or else the program.
    pub fn tool(&self) -> &str {
        self.rules.iter().find_map(|rules| (rules.tool)(self)).unwrap_or(self.name())
    }

    pub fn has(&self, argument: &str) -> bool {
        self.arguments.iter().any(|own| own == argument)
    }

    /// The value of the first of these options that it has, written with a space or with `=`.
    pub fn value_of(&self, options: &[&str]) -> Option<&str> {
        self.values_of(options).into_iter().next()
    }

    fn values_of(&self, options: &[&str]) -> Vec<&str> {
        let words: Vec<&str> =
            self.arguments.iter().flat_map(|argument| argument.splitn(2, '=')).collect();
        words.windows(2).filter(|pair| options.contains(&pair[0])).map(|pair| pair[1]).collect()
    }

    /// The arguments that are no option, nor known to be an option's value.
    pub fn operands(&self) -> impl Iterator<Item = &str> + Clone {
        let is_value = |index: usize| index > 0 && self.takes_a_path(&self.arguments[index - 1]);
        let arguments =
            self.arguments.iter().enumerate().filter(move |(index, _)| !is_value(*index));
        arguments
            .map(|(_, argument)| argument.as_str())
            .filter(|argument| !argument.starts_with('-'))
    }

    /// The line that a shell is given with `-c`.
    pub fn inner_line(&self) -> Option<&str> {
        if !SHELLS.contains(&self.name()) {
            return None;
        }
        let mut rest = self
            .arguments
            .iter()
            .skip_while(|word| !(word.starts_with('-') && word.ends_with('c')));
        rest.nth(1).map(String::as_str)
    }

    /// Its operands as a test runner takes them, without the names of single tests.
    pub fn operands_as_tests(&self) -> Vec<String> {
        let paths = self.operands().filter(|operand| *operand != "run");
        paths.map(|operand| operand.split("::").next().unwrap_or_default().to_owned()).collect()
    }

    /// The files, folders and globs in which it looks for tests. `None` unless it runs tests.
    pub fn test_targets(&self) -> Option<Vec<PathBuf>> {
        let mut named = self.rules.iter().find_map(|rules| (rules.test_targets)(self))?;
        if named.is_empty() {
            named.push(".".to_owned());
        }
        Some(named.iter().map(|path| self.folder.join(path)).collect())
    }

    /// Whether it takes a file for a part of its tests. `None` unless it runs tests.
    pub fn rule_for_test_files(&self) -> Option<fn(&RelPath) -> bool> {
        self.rules
            .iter()
            .find(|rules| (rules.test_targets)(self).is_some())
            .map(|rules| rules.is_test_file)
    }

    /// The paths that it would run as scripts, should they exist. Files that it only reads are not among them.
    pub fn scripts(&self) -> Vec<PathBuf> {
        let mut named = Vec::new();
        let mut endings = self.rules.iter().flat_map(|rules| rules.script_endings);
        if self.program.contains('/') || endings.any(|ending| self.program.ends_with(ending)) {
            named.push(self.program.clone());
        }
        if self.program == "for" {
            // A loop over scripts, which its body runs through a variable.
            named.extend(self.arguments.iter().filter(|word| word.ends_with(".sh")).cloned());
        } else if self.test_targets().is_some() || self.inner_line().is_some() {
        } else if let Some(scripts) = self.rules.iter().find_map(|rules| (rules.scripts)(self)) {
            named.extend(scripts);
        } else if self.is_an_interpreter() {
            // An option's value, as in `-W error`, looks like an operand but not like a path.
            let path = self.operands().find(|operand| operand.contains(['/', '.']));
            named.extend(path.or_else(|| self.operands().next()).map(str::to_owned));
        }
        named.iter().map(|script| self.folder.join(script)).collect()
    }

    fn is_an_interpreter(&self) -> bool {
        let name = self.name();
        SHELLS.contains(&name)
            || SOURCING.contains(&name)
            || self.rules.iter().any(|rules| (rules.is_interpreter)(name))
    }

    /// The set-up scripts and configurations that its options name.
    pub fn loaded_files(&self) -> Vec<PathBuf> {
        let options: Vec<&str> =
            self.rules.iter().flat_map(|rules| rules.loading_options).copied().collect();
        self.values_of(&options).iter().map(|file| self.folder.join(file)).collect()
    }
}
