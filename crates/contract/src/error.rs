use std::fmt;

/// What is wrong and how to fix it, before its place in the text is known.
#[derive(Debug)]
pub(crate) struct Problem {
    pub message: String,
    pub help: String,
    /// The keys and list indices that lead to the value at fault.
    pub keys: Vec<String>,
}

impl Problem {
    pub fn new(message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { message: message.into(), help: help.into(), keys: Vec::new() }
    }

    pub fn at<K: ToString>(self, keys: impl IntoIterator<Item = K>) -> Self {
        Self { keys: keys.into_iter().map(|key| key.to_string()).collect(), ..self }
    }
}

/// A contract that can't be used. It displays like a compiler's error.
#[derive(Debug)]
pub struct ContractError {
    pub message: String,
    pub help: String,
    file: String,
    place: Option<Box<Place>>,
}

#[derive(Debug)]
struct Place {
    line: usize,
    column: usize,
    excerpt: String,
    /// Where in the excerpt the caret goes.
    caret: usize,
}

/// How much of a long line, such as a whole JSON document, is shown either side of the fault.
const EXCERPT_REACH: usize = 80;

impl ContractError {
    pub(crate) fn new(file: &str, text: &str, offset: Option<usize>, problem: Problem) -> Self {
        let place = offset.map(|offset| {
            let (before, after) = text.split_at(text.floor_char_boundary(offset));
            let lead: Vec<char> = before.rsplit('\n').next().unwrap_or_default().chars().collect();
            let shown = &lead[lead.len().saturating_sub(EXCERPT_REACH)..];
            let rest = after.lines().next().unwrap_or_default().chars().take(EXCERPT_REACH);
            Box::new(Place {
                line: before.matches('\n').count() + 1,
                column: lead.len() + 1,
                excerpt: shown
                    .iter()
                    .copied()
                    .chain(rest)
                    .map(|c| if c.is_control() { ' ' } else { c })
                    .collect(),
                caret: shown.len(),
            })
        });
        Self { message: problem.message, help: problem.help, file: file.to_owned(), place }
    }

    pub fn line(&self) -> Option<usize> {
        self.place.as_ref().map(|place| place.line)
    }
}

impl fmt::Display for ContractError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { message, help, file, place } = self;
        let Some(Place { line, column, excerpt, caret }) = place.as_deref() else {
            return write!(formatter, "{message}\n --> {file}\n  = help: {help}");
        };
        let margin = " ".repeat(line.to_string().len());
        writeln!(
            formatter,
            "{message}\n{margin}--> {file}:{line}:{column}\n{margin} |\n{line} | {excerpt}"
        )?;
        write!(formatter, "{margin} | {}^\n{margin} = help: {help}", " ".repeat(*caret))
    }
}

impl std::error::Error for ContractError {}
