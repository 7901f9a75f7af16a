//! Reads a test runner's call, as a project's script has it.

use gate_ecosystem::Invocation;
use gate_verdict::wording;

/// After one of these, a tool's name is only talked about.
const NOT_STARTING: &str = "add apk apt apt-get brew cat command conda cp dlx echo gem grep hash i install inject mkdir \
     mv pip pip3 printf rimraf rm show touch type uninstall update upgrade which [";

/// The call of a tool, without what wraps it.
pub(crate) struct ToolCall<'a> {
    pub tool: &'a str,
    /// As the script has it, which may be a path.
    pub program: &'a str,
    pub arguments: Vec<String>,
}

/// Options that a suite does without. Each list is parted by white space, and a `*` at the end stands for any rest.
pub(crate) struct Needless {
    pub flags: &'static str,
    pub with_a_value: &'static str,
}

impl<'a> ToolCall<'a> {
    /// Finds one of `tools` behind wrappers such as `uv run --group tests` and `nyc --all`, whose options are not known.
    pub fn of(call: &'a Invocation, tools: &str) -> Option<Self> {
        let words: Vec<&String> = [&call.program].into_iter().chain(&call.arguments).collect();
        let is_wrapped =
            call.launchers.iter().any(|word| word.starts_with('-') && !word.contains('='));
        for (index, word) in words.iter().enumerate() {
            let tool = tool_in(word);
            let is_started = index == 0
                || is_wrapped
                || matches!(words[index - 1].as_str(), "-m" | "--" | "run" | "exec")
                || word.contains("bin/");
            if is_started && is_among(tools, tool) {
                return Some(Self {
                    tool,
                    program: word,
                    arguments: plain_arguments(&words[index + 1..]),
                });
            }
            // As the shell's command, and not as the name of a group of packages.
            if is_among(NOT_STARTING, word) || *word == "test" && index == 0 && !is_wrapped {
                break;
            }
        }
        None
    }

    pub fn has(&self, argument: &str) -> bool {
        self.arguments.iter().any(|own| own == argument)
    }

    pub fn arguments_without(&self, needless: &Needless) -> Vec<String> {
        let (mut kept, mut words) = (Vec::new(), self.arguments.iter().peekable());
        while let Some(word) = words.next() {
            let name = word.split('=').next().unwrap_or_default();
            if is_among(needless.with_a_value, name) {
                words.next_if(|value| name == word && !value.starts_with('-'));
            } else if !is_among(needless.flags, name) {
                kept.push(word.clone());
            }
        }
        kept
    }
}

/// `program` and `arguments` as a shell line.
pub(crate) fn line_of(program: &str, arguments: &[String]) -> String {
    // A script's quotes are lost by now. A simple glob is most often left to the shell, and `**` to the tool.
    let is_for_the_shell = |word: &str| {
        word.contains('*')
            && !word.contains("**")
            && word.chars().all(|c| c.is_alphanumeric() || "-_./*".contains(c))
    };
    let words = arguments.iter().map(|word| {
        if is_for_the_shell(word) { word.clone() } else { wording::shell_line([word]) }
    });
    [program.to_owned()].into_iter().chain(words).collect::<Vec<_>>().join(" ")
}

/// Without redirections, and without the words that only a shell or a task runner could spell out.
pub(crate) fn plain_arguments(words: &[impl AsRef<str>]) -> Vec<String> {
    let is_a_redirection =
        |word: &&str| word.trim_start_matches(['1', '2', '&']).starts_with(['>', '<']);
    let words = words.iter().map(AsRef::as_ref).take_while(|word| !is_a_redirection(word));
    let words = words.map(|word| default_of(word).unwrap_or(word));
    words.filter(|word| !word.contains('`') && !has_a_variable(word)).map(str::to_owned).collect()
}

/// `test`, for `${@:-test}`.
fn default_of(word: &str) -> Option<&str> {
    let (_, default) = word.strip_prefix("${")?.strip_suffix('}')?.split_once(":-")?;
    Some(default).filter(|default| !default.is_empty() && !default.contains(' '))
}

/// A `$` at the end is that of a regular expression.
fn has_a_variable(word: &str) -> bool {
    word == "$"
        || word.ends_with("=$")
        || word.trim_end_matches('$').contains('$')
        || word.contains("{{")
}

/// `jest`, for `node_modules/jest/bin/jest.js`.
fn tool_in(word: &str) -> &str {
    if !word.contains("bin/") && !word.contains("node_modules/") {
        return word;
    }
    let name = word.rsplit('/').next().unwrap_or_default();
    name.strip_suffix(".js").or_else(|| name.strip_suffix(".mjs")).unwrap_or(name)
}

pub(crate) fn is_among(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| match listed.strip_suffix('*') {
        Some(start) => word.starts_with(start),
        None => listed == word,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arguments(line: &str) -> Option<Vec<String>> {
        let calls = crate::all().call_with(Vec::new()).calls_in(line);
        let needless = Needless { flags: "-v --cov-*", with_a_value: "--cov" };
        Some(ToolCall::of(&calls[0], "pytest jest")?.arguments_without(&needless))
    }

    #[test]
    fn a_tool_is_found_behind_its_wrappers() {
        for line in [
            "pytest -v tests",
            "uv run --group tests pytest --cov src tests $ARGS",
            "uv run --no-dev --group test pytest \"${@:-tests}\"",
            "A=1 .venv/bin/python -m pytest --cov=src --cov-branch tests > log",
            "node --expose-gc node_modules/jest/bin/jest.js tests",
        ] {
            assert_eq!(arguments(line).unwrap(), ["tests"], "{line}");
        }
    }

    #[test]
    fn a_tool_that_is_only_named_is_not_started() {
        for line in
            ["uv pip install pytest", "python -m pip install pytest", "echo jest", "eslint jest"]
        {
            assert_eq!(arguments(line), None, "{line}");
        }
    }
}
