//! The structure of Python source. Whether it is valid is for the project's interpreter to say.

use gate_ecosystem::{Lines, Suppression, on_deep_stack};
use gate_snapshot::{RelPath, Tree};
use ruff_python_ast::statement_visitor::{StatementVisitor, walk_stmt};
use ruff_python_ast::token::TokenKind;
use ruff_python_ast::visitor::{Visitor, walk_expr};
use ruff_python_ast::{Expr, ModModule, PySourceType, Stmt};
use ruff_python_parser::Parsed;
use ruff_text_size::{Ranged, TextRange};
use std::collections::BTreeSet;

pub(super) fn is_python(path: &RelPath) -> bool {
    matches!(path.extension(), "py" | "pyi")
}

/// Applies `read` to what can be parsed of `text`. `None` when the text is too large.
pub(super) fn with_module<T: Send>(
    text: &str,
    read: impl FnOnce(&Parsed<ModModule>) -> T + Send,
) -> Option<T> {
    on_deep_stack(text, || {
        read(&ruff_python_parser::parse_unchecked_source(text, PySourceType::Python))
    })
}

/// The dotted names that `text` imports, or may import, each with the number of its leading dots.
fn imported_names(text: &str) -> Vec<(usize, String)> {
    let names_in = |statement: &Stmt| match statement {
        Stmt::Import(import) => {
            import.names.iter().map(|alias| (0, alias.name.to_string())).collect()
        }
        Stmt::ImportFrom(import) => {
            let module =
                import.module.as_ref().map(|module| format!("{module}.")).unwrap_or_default();
            import
                .names
                .iter()
                .map(|alias| (import.level as usize, format!("{module}{}", alias.name)))
                .collect()
        }
        _ => Vec::new(),
    };
    with_module(text, |module| statements(module.suite()).into_iter().flat_map(names_in).collect())
        .unwrap_or_default()
}

/// The project's modules that `path` imports, if any folder around it, or a `src` there, is on the import path.
pub(super) fn local_imports(tree: &dyn Tree, path: &RelPath) -> Vec<RelPath> {
    let mut found = BTreeSet::new();
    for (dots, name) in imported_names(&tree.text_or_empty(path)) {
        let roots: Vec<RelPath> = match dots {
            0 => path.folders().flat_map(|folder| [folder.child("src"), folder]).collect(),
            _ => path.folders().nth(dots - 1).into_iter().collect(),
        };
        for mut folder in roots {
            for part in name.split('.') {
                found.extend([
                    folder.child(format!("{part}.py")),
                    folder.child(part).child("__init__.py"),
                ]);
                folder = folder.child(part);
            }
        }
    }
    found.into_iter().filter(|module| tree.manifest().contains(module)).collect()
}

/// Every expression in `statement`, each before those inside it, in the order of the text.
pub(super) fn expressions(statement: &Stmt) -> Vec<&Expr> {
    struct Collector<'a>(Vec<&'a Expr>);
    impl<'a> Visitor<'a> for Collector<'a> {
        fn visit_expr(&mut self, expression: &'a Expr) {
            self.0.push(expression);
            walk_expr(self, expression);
        }
    }
    let mut collector = Collector(Vec::new());
    collector.visit_stmt(statement);
    collector.0
}

pub(super) fn comments(text: &str) -> Vec<std::ops::Range<usize>> {
    let read = |module: &Parsed<ModModule>| {
        module
            .tokens()
            .iter()
            .filter(|token| token.kind() == TokenKind::Comment)
            .map(|token| token.range().into())
            .collect()
    };
    with_module(text, read).unwrap_or_default()
}

/// Every statement, however deeply nested, in the order of the text.
pub(super) fn statements(body: &[Stmt]) -> Vec<&Stmt> {
    struct Collector<'a>(Vec<&'a Stmt>);
    impl<'a> StatementVisitor<'a> for Collector<'a> {
        fn visit_stmt(&mut self, statement: &'a Stmt) {
            self.0.push(statement);
            walk_stmt(self, statement);
        }
    }
    let mut collector = Collector(Vec::new());
    collector.visit_body(body);
    collector.0
}

/// A docstring, or any other string that stands alone and so does nothing.
pub(super) fn is_bare_string(statement: &Stmt) -> bool {
    matches!(statement, Stmt::Expr(alone) if matches!(*alone.value, Expr::StringLiteral(_) | Expr::BytesLiteral(_)))
}

/// Docstrings count as comments.
pub(super) fn lines_of_code(text: &str) -> Option<usize> {
    with_module(text, |module| {
        let bare =
            statements(module.suite()).into_iter().filter(|statement| is_bare_string(statement));
        let prose: Vec<TextRange> = bare.map(Ranged::range).collect();
        let is_prose = |token: TextRange| {
            let candidate = prose.partition_point(|range| range.end() <= token.start());
            prose.get(candidate).is_some_and(|range| range.contains_range(token))
        };
        let is_layout = |kind: TokenKind| {
            kind.is_trivia()
                || matches!(kind, TokenKind::Newline | TokenKind::Indent | TokenKind::Dedent)
        };
        let lines = Lines::of(text);
        let mut code = BTreeSet::new();
        for token in module
            .tokens()
            .iter()
            .filter(|token| !is_layout(token.kind()) && !is_prose(token.range()))
        {
            let numbered = (lines.at(token.start().to_usize())..).zip(text[token.range()].lines());
            code.extend(
                numbered.filter(|(_, part)| !part.trim().is_empty()).map(|(number, _)| number),
            );
        }
        code.len()
    })
}

/// pytest loads each `conftest.py` around a test.
pub(super) fn conftests_around(path: &RelPath) -> Vec<RelPath> {
    path.folders().map(|folder| folder.child("conftest.py")).collect()
}

/// After one of these, ruff can no longer tell that a name is undefined.
pub(super) fn star_imports(path: &RelPath, text: &str) -> Vec<Suppression> {
    if path.extension() != "py" || path.name() == "__init__.py" {
        return Vec::new();
    }
    let lines = text
        .lines()
        .zip(1..)
        .filter(|(line, _)| line.starts_with("from ") && line.trim_end().ends_with(" import *"));
    lines
        .map(|(text, line)| Suppression { line, text: text.trim().to_owned(), is_wide: false })
        .collect()
}
