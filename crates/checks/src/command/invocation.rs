//! The simple commands of a shell line.

use std::collections::BTreeMap;
use std::path::PathBuf;

/// Words that come before the real program.
const PREFIXES: &[&str] = &[
    "!",
    "if",
    "then",
    "else",
    "elif",
    "while",
    "until",
    "do",
    "{",
    "exec",
    "env",
    "time",
    "timeout",
    "command",
    "nice",
    "uv",
    "uvx",
    "poetry",
    "pipenv",
    "pdm",
    "run",
    "npx",
    "bunx",
    "coverage",
    "cross-env",
    "c8",
    "nyc",
];
const INTERPRETERS: &[&str] = &[
    "sh", "bash", "dash", "zsh", ".", "source", "node", "tsx", "ts-node", "deno", "bun", "ruby",
    "perl", "php",
];
/// Programs that take the files and folders of tests to run.
const TEST_PROGRAMS: &[&str] =
    &["pytest", "py.test", "jest", "vitest", "mocha", "ava", "tap", "tape", "bats"];
/// Options whose value is a file that the program loads.
const LOADING_OPTIONS: &[&str] = &[
    "--require",
    "-r",
    "--import",
    "--loader",
    "-c",
    "--config",
    "--config-file",
    "--rcfile",
    "--project",
    "-p",
    "--ignore-path",
    "--setupFiles",
    "--setupFilesAfterEnv",
    "--globalSetup",
];

/// Whether this is an option of Python or of a test runner whose value can look like a test's path.
pub fn takes_a_path(option: &str) -> bool {
    let options = "-k -m -o --ignore --ignore-glob --deselect --cov --cov-config --confcutdir --rootdir --basetemp \
                   --junitxml --junit-xml --test-reporter --test-reporter-destination";
    LOADING_OPTIONS.contains(&option) || options.split_whitespace().any(|known| known == option)
}

/// One program with its arguments.
#[derive(Clone, Debug, Default)]
pub(crate) struct Invocation {
    /// Where it runs, relative to the workspace unless a `cd` has named an absolute path.
    pub folder: PathBuf,
    /// Those that the line, or a command around it, sets for it.
    pub variables: BTreeMap<String, String>,
    /// The words before the program, such as `pdm` and `run`.
    pub launchers: Vec<String>,
    pub program: String,
    pub arguments: Vec<String>,
}

/// The commands of `line`, which inherits the folder and the variables of `caller`.
pub(crate) fn invocations(line: &str, caller: &Invocation) -> Vec<Invocation> {
    let (mut folder, mut exported) = (caller.folder.clone(), caller.variables.clone());
    let mut found = Vec::new();
    for words in split_at_operators(line).iter().filter_map(|piece| shlex::split(piece)) {
        let is_prefix = |word: &&String| {
            PREFIXES.contains(&word.as_str())
                || word.contains('=')
                || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
        };
        let (prefixes, rest) = words.split_at(words.iter().take_while(is_prefix).count());
        match rest {
            [] => {}
            [program, target] if program == "cd" => folder.push(target),
            [program, assigned @ ..] if program == "export" => {
                exported.extend(assignments(assigned))
            }
            [program, arguments @ ..] => found.push(Invocation {
                folder: folder.clone(),
                variables: exported.clone().into_iter().chain(assignments(prefixes)).collect(),
                launchers: prefixes.to_vec(),
                program: program.clone(),
                arguments: arguments.to_vec(),
            }),
        }
    }
    found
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

fn split_at_operators(line: &str) -> Vec<String> {
    let mut pieces = vec![String::new()];
    let (mut quote, mut previous, mut is_comment) = (None, ' ', false);
    for character in line.replace("\r\n", "\n").replace("\\\n", " ").chars() {
        is_comment |= character == '#' && quote.is_none() && previous.is_whitespace();
        is_comment &= character != '\n';
        if is_comment {
            continue;
        }
        match (quote, character) {
            (None, '\'' | '"') if previous != '\\' => quote = Some(character),
            (Some(open), _) if open == character && (previous != '\\' || open == '\'') => {
                quote = None
            }
            _ => {}
        }
        let separates = ";|()\n`".contains(character) || character == '&' && previous != '>';
        match pieces.last_mut() {
            Some(piece) if quote.is_some() || !separates => piece.push(character),
            _ => pieces.push(String::new()),
        }
        previous = character;
    }
    pieces
}

impl Invocation {
    /// The program without its folder.
    pub fn name(&self) -> &str {
        self.program.rsplit('/').next().unwrap_or_default()
    }

    /// What really runs: the module of `python -m`, a package's program that node is given, or else the program.
    pub fn tool(&self) -> &str {
        let module = self.value_of(&["-m"]).filter(|_| self.is_python());
        let packaged = self
            .operands()
            .next()
            .filter(|script| self.name() == "node" && script.contains("node_modules/"));
        let packaged = packaged.and_then(|script| script.rsplit('/').next()?.split('.').next());
        module.or(packaged).unwrap_or(self.name())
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
        let is_value = |index: usize| index > 0 && takes_a_path(&self.arguments[index - 1]);
        let arguments =
            self.arguments.iter().enumerate().filter(move |(index, _)| !is_value(*index));
        arguments
            .map(|(_, argument)| argument.as_str())
            .filter(|argument| !argument.starts_with('-'))
    }

    pub fn is_python(&self) -> bool {
        self.name().starts_with("python")
    }

    /// The line that a shell is given with `-c`.
    pub fn inner_line(&self) -> Option<&str> {
        let is_shell = self.name().ends_with("sh") && INTERPRETERS.contains(&self.name());
        let mut rest = self
            .arguments
            .iter()
            .skip_while(|word| !(word.starts_with('-') && word.ends_with('c')));
        rest.nth(1).filter(|_| is_shell).map(String::as_str)
    }

    /// The files, folders and globs in which it looks for tests. `None` unless it runs tests.
    pub fn test_targets(&self) -> Option<Vec<PathBuf>> {
        let tool = self.tool();
        let operands = self.operands().filter(|operand| !operand.contains("node_modules/"));
        let mut named: Vec<String> = if TEST_PROGRAMS.contains(&tool)
            || tool == "node" && self.has("--test")
        {
            let paths = operands.filter(|operand| *operand != "run");
            paths.map(|operand| operand.split("::").next().unwrap_or_default().to_owned()).collect()
        } else if tool == "unittest" {
            let modules = operands.filter(|operand| *operand != "discover");
            modules
                .flat_map(|module| [module.to_owned(), format!("{}.py", module.replace('.', "/"))])
                .collect()
        } else {
            return None;
        };
        if named.is_empty() {
            named.push(".".to_owned());
        }
        Some(named.iter().map(|path| self.folder.join(path)).collect())
    }

    /// The paths that it would run as scripts, should they exist. Files that it only reads are not among them.
    pub fn scripts(&self) -> Vec<PathBuf> {
        let mut named = Vec::new();
        if self.program.contains('/') || self.program.ends_with(".py") {
            named.push(self.program.clone());
        }
        if self.program == "for" {
            // A loop over scripts, which its body runs through a variable.
            named.extend(self.arguments.iter().filter(|word| word.ends_with(".sh")).cloned());
        } else if self.test_targets().is_some() || self.inner_line().is_some() {
        } else if let Some(module) = self.value_of(&["-m"]).filter(|_| self.is_python()) {
            let stem = module.replace('.', "/");
            named.extend([format!("{stem}.py"), format!("{stem}/__main__.py")]);
        } else if self.is_python() || INTERPRETERS.contains(&self.name()) {
            // An option's value, as in `-W error`, looks like an operand but not like a path.
            let path = self.operands().find(|operand| operand.contains(['/', '.']));
            named.extend(path.or_else(|| self.operands().next()).map(str::to_owned));
        }
        named.iter().map(|script| self.folder.join(script)).collect()
    }

    /// The set-up scripts and configurations that its options name.
    pub fn loaded_files(&self) -> Vec<PathBuf> {
        self.values_of(LOADING_OPTIONS).iter().map(|file| self.folder.join(file)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scripts_and_tests_are_what_runs_and_not_what_is_read() {
        for (line, expected) in [
            ("python e2e/check.py src/app.py", &["e2e/check.py"][..]),
            ("A=1 timeout 5 python3 -W error 'e2e/my check.py' 2>&1", &["e2e/my check.py"]),
            ("cd e2e && ./run.sh;sh other.sh", &["e2e/./run.sh", "e2e/other.sh"]),
            ("uv run python -m e2e.check", &["e2e/check.py", "e2e/check/__main__.py"]),
            ("pytest -q e2e/test_api.py::test_login", &["e2e/test_api.py"]),
            ("# it's a comment\r\nnode e2e/a.js | tee log", &["e2e/a.js"]),
            ("grep -q 'a;b' src/app.py", &[]),
            ("python -m pytest --cov app.py -k api", &["."]),
            ("python -m unittest discover -s e2e", &["e2e", "e2e.py"]),
        ] {
            let run = |found: Invocation| {
                [found.scripts(), found.test_targets().unwrap_or_default()].concat()
            };
            let paths: Vec<PathBuf> =
                invocations(line, &Invocation::default()).into_iter().flat_map(run).collect();
            assert_eq!(paths, expected.iter().map(PathBuf::from).collect::<Vec<_>>(), "{line}");
        }
    }

    #[test]
    fn a_variable_holds_for_its_own_command_unless_it_is_exported() {
        let line = "export A=1 && cross-env B='two words' jest --x=y; eslint";
        let names = |found: &Invocation| found.variables.keys().cloned().collect::<String>();
        let found = invocations(line, &Invocation::default());
        assert_eq!(found.iter().map(names).collect::<Vec<_>>(), ["AB", "A"]);
        assert_eq!(found[0].variables["B"], "two words");
    }
}
