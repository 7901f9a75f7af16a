//! Splits a shell line into its simple commands.

/// The words of the shell and the system that come before the real program.
const PREFIXES: &[&str] = &[
    "!", "if", "then", "else", "elif", "while", "until", "do", "{", "exec", "env", "time",
    "timeout", "command", "nice", "run",
];

pub struct SimpleCommand {
    /// Assignments, launchers and their options.
    pub prefixes: Vec<String>,
    pub program: String,
    pub arguments: Vec<String>,
}

impl SimpleCommand {
    pub fn changes_the_shell(&self) -> bool {
        self.program == "export" || self.program == "cd" && self.arguments.len() == 1
    }
}

pub(crate) fn simple_commands(
    line: &str,
    is_launcher: impl Fn(&str) -> bool,
) -> Vec<SimpleCommand> {
    let is_prefix = |word: &String| {
        PREFIXES.contains(&word.as_str())
            || is_launcher(word)
            || word.contains('=')
            || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
    };
    let mut commands = Vec::new();
    for words in split_at_operators(line).iter().filter_map(|piece| shlex::split(piece)) {
        let Some(at) = words.iter().position(|word| !is_prefix(word)) else { continue };
        commands.push(SimpleCommand {
            prefixes: words[..at].to_vec(),
            program: words[at].clone(),
            arguments: words[at + 1..].to_vec(),
        });
    }
    commands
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
