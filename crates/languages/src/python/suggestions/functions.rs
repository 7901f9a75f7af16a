//! How to break a function of Python's.

use crate::python::syntax::with_module;
use gate_ecosystem::BreakableFunction;
use gate_snapshot::RelPath;
use regex::Regex;
use ruff_python_ast::Stmt;
use ruff_python_ast::statement_visitor::{StatementVisitor, walk_stmt};
use ruff_text_size::Ranged;
use std::sync::LazyLock;

const FAILURE: &str = "raise RuntimeError(\"broken on purpose\")";

struct Functions<'a> {
    text: &'a str,
    found: Vec<BreakableFunction>,
}

pub(super) fn find(_path: &RelPath, text: &str) -> Vec<BreakableFunction> {
    let found = with_module(text, |parsed| {
        let mut functions = Functions { text, found: Vec::new() };
        functions.visit_body(&parsed.syntax().body);
        functions.found
    });
    found.unwrap_or_default()
}

/// Python's parser can't read Cython, so this goes by the lines.
pub(super) fn find_in_cython(text: &str) -> Vec<BreakableFunction> {
    static HEAD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?m)^ *def (\w+)\(.*\):\r?\n( +)").unwrap());
    let function = |found: regex::Captures<'_>| {
        let start = found.get_match().end();
        let replacement = format!("{FAILURE}\n{}", &found[2]);
        BreakableFunction { name: found[1].to_owned(), replaced: start..start, replacement }
    };
    HEAD.captures_iter(text).map(function).collect()
}

impl<'a> StatementVisitor<'a> for Functions<'_> {
    fn visit_stmt(&mut self, statement: &'a Stmt) {
        let Stmt::FunctionDef(function) = statement else { return walk_stmt(self, statement) };
        let Some(first) = function.body.first() else { return };
        let start = first.start().to_usize();
        let before = self.text[..start].rsplit('\n').next().unwrap_or_default();
        let separator =
            if before.trim().is_empty() { format!("\n{before}") } else { "; ".to_owned() };
        self.found.push(BreakableFunction {
            name: function.name.to_string(),
            replaced: start..start,
            replacement: format!("{FAILURE}{separator}"),
        });
    }
}
