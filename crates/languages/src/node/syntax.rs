//! The structure of JavaScript and TypeScript source.

use crate::shared::braces;
use gate_ecosystem::{CommentMarks, Lines, Shape, on_deep_stack, without_comments};
use gate_snapshot::{RelPath, Tree};
use gate_verdict::{Code, Lint};
use oxc_allocator::Allocator;
use oxc_ast::AstKind;
use oxc_ast::ast::{
    Argument, ArrowFunctionBody, CallExpression, Expression, Statement, StringLiteral,
};
use oxc_ast_visit::Visit;
use oxc_parser::{ParseOptions, Parser, ParserReturn};
use oxc_span::{GetSpan, SourceType};
use std::ops::Range;

pub(super) const EXTENSIONS: &[&str] = &["js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx"];

pub(super) fn is_script(path: &RelPath) -> bool {
    EXTENSIONS.contains(&path.extension())
}

/// Plain JavaScript may have JSX too, since many projects compile it. `None` when the text is too large.
pub(super) fn with_program<T: Send>(
    path: &RelPath,
    text: &str,
    read: impl FnOnce(&ParserReturn<'_>) -> T + Send,
) -> Option<T> {
    on_deep_stack(text, || {
        let kind = SourceType::from_path(path.as_path()).unwrap_or_default();
        let kind = if kind.is_typescript() { kind } else { kind.with_jsx(true) };
        let allocator = Allocator::default();
        let options = ParseOptions {
            allow_return_outside_function: !kind.is_typescript(),
            ..ParseOptions::default()
        };
        read(&Parser::new(&allocator, text, kind).with_options(options).parse())
    })
}

pub(super) fn first_error(path: &RelPath, text: &str, _original: Option<&str>) -> Option<Lint> {
    let reader = if path.extension().contains("ts") { "TypeScript" } else { "JavaScript" };
    with_program(path, text, |parsed| {
        if parsed.is_flow_language {
            return None;
        }
        let error = parsed.diagnostics.errors().next()?;
        let line = error.labels.first().map(|label| Lines::of(text).at(label.offset() as usize));
        Some(Lint {
            path: path.clone(),
            line,
            rule: reader.to_owned(),
            message: error.message.to_string(),
        })
    })?
}

/// For a text whose file is not known, so each dialect is tried.
pub(super) fn comments(text: &str) -> Vec<Range<usize>> {
    for name in ["any.js", "any.ts", "any.tsx"] {
        if let Some(comments) = parsed_comments(&RelPath::default().child(name), text) {
            return comments;
        }
    }
    CommentMarks::SLASHES.find(text)
}

fn parsed_comments(path: &RelPath, text: &str) -> Option<Vec<Range<usize>>> {
    with_program(path, text, |parsed| {
        if has_errors(parsed) {
            return None;
        }
        let spans = parsed.program.comments.iter().map(|comment| comment.span);
        Some(spans.map(|span| span.start as usize..span.end as usize).collect())
    })?
}

fn has_errors(parsed: &ParserReturn<'_>) -> bool {
    parsed.is_flow_language || parsed.diagnostics.errors().next().is_some()
}

pub(super) fn shapes(path: &RelPath, text: &str) -> Vec<Shape> {
    const COMPARISON: &str = "asymmetricMatch";
    const PLACEHOLDERS: &[&str] = &[
        "thrownewerror(\"notimplemented",
        "thrownewerror('notimplemented",
        "thrownewerror(\"todo",
        "thrownewerror('todo",
    ];
    let comments = parsed_comments(path, text).unwrap_or_else(|| CommentMarks::SLASHES.find(text));
    let code = without_comments(text, &comments);
    let (lines, mut shapes) =
        (Lines::of(&code), braces::shapes(&code, PLACEHOLDERS, |block| block.name == COMPARISON));
    for (at, name) in code.match_indices(COMPARISON) {
        let rest: String =
            code[at..].lines().next().unwrap_or_default().split_whitespace().collect();
        let arrows_body =
            rest.split_once("=>").and_then(|(_, body)| body.split([',', '}', ';']).next());
        if arrows_body.is_some_and(braces::is_true) {
            shapes.push(Shape {
                code: Code::AlwaysEqual,
                name: name.to_owned(),
                line: lines.at(at),
            });
        }
    }
    shapes
}

/// The file that `name`, as written in `from`, stands for.
pub(super) fn resolve(tree: &dyn Tree, from: &RelPath, name: &str) -> Option<RelPath> {
    let (folder, stem) = (from.parent()?, name.strip_suffix(".js").unwrap_or(name));
    let guesses = EXTENSIONS
        .iter()
        .flat_map(|extension| [format!("{stem}.{extension}"), format!("{name}/index.{extension}")]);
    [name.to_owned()]
        .into_iter()
        .chain(guesses)
        .filter_map(|guess| folder.resolve(guess))
        .find(|path| tree.manifest().contains(path))
}

/// The files that `path` imports or requires by a relative name.
pub(super) fn local_imports(tree: &dyn Tree, path: &RelPath) -> Vec<RelPath> {
    let text = tree.text_or_empty(path);
    let names = parsed_imports(path, &text).unwrap_or_else(|| imports_by_words(&text));
    let relative = names.iter().filter(|name| name.starts_with('.'));
    relative.filter_map(|name| resolve(tree, path, name)).collect()
}

fn parsed_imports(path: &RelPath, text: &str) -> Option<Vec<String>> {
    with_program(path, text, |parsed| {
        if has_errors(parsed) {
            return None;
        }
        let mut imports = Imports { text, names: Vec::new() };
        imports.visit_program(&parsed.program);
        Some(imports.names)
    })?
}

struct Imports<'t> {
    text: &'t str,
    names: Vec<String>,
}

impl<'a> Visit<'a> for Imports<'_> {
    fn enter_node(&mut self, node: AstKind<'a>) {
        let name = match node {
            AstKind::ImportDeclaration(import) => Some(&import.source),
            AstKind::ExportFromDeclaration(export) => Some(&export.source),
            AstKind::ExportAllDeclaration(export) => Some(&export.source),
            AstKind::TSImportType(import) => Some(&import.source),
            AstKind::TSExternalModuleReference(import) => Some(&import.expression),
            AstKind::ImportExpression(import) => leading_string(&import.source),
            AstKind::CallExpression(call) => self.required(&call.callee, &call.arguments),
            AstKind::NewExpression(call) => self.required(&call.callee, &call.arguments),
            AstKind::StringLiteral(string) => return self.add_quoted_code(&string.value),
            AstKind::TemplateElement(part) => return self.add_quoted_code(&part.value.raw),
            _ => None,
        };
        self.names.extend(name.map(|name| name.value.to_string()));
    }
}

impl Imports<'_> {
    /// Also under names such as `_require` and `jiti.import`.
    fn required<'e, 'a>(
        &self,
        callee: &Expression<'a>,
        arguments: &'e [Argument<'a>],
    ) -> Option<&'e StringLiteral<'a>> {
        let callee = callee.span().source_text(self.text);
        if !callee.ends_with("require") && !callee.ends_with("import") {
            return None;
        }
        leading_string(arguments.first()?.as_expression()?)
    }

    /// A string may be the code of a worker or of a child process.
    fn add_quoted_code(&mut self, code: &str) {
        if code.contains(['"', '\'']) {
            self.names.extend(imports_by_words(code));
        }
    }
}

/// The string with which a name starts, as in `"./setup" + ending`.
fn leading_string<'e, 'a>(name: &'e Expression<'a>) -> Option<&'e StringLiteral<'a>> {
    match name.get_inner_expression() {
        Expression::StringLiteral(string) => Some(string),
        Expression::BinaryExpression(sum) => leading_string(&sum.left),
        _ => None,
    }
}

/// For a file that is broken, too large, or in a dialect such as Flow.
fn imports_by_words(text: &str) -> Vec<String> {
    let code = CommentMarks::SLASHES.remove(text);
    let after = ["from", "import", "require"].into_iter().flat_map(|word| code.split(word).skip(1));
    let names = after.filter_map(|rest| {
        rest.trim_start_matches([' ', '(']).strip_prefix(['"', '\''])?.split(['"', '\'']).next()
    });
    names.map(str::to_owned).collect()
}

/// Where `text` has its `if (import.meta.vitest)`.
pub(super) fn in_source_tests(path: &RelPath, text: &str) -> Option<Range<usize>> {
    const CONDITION: &str = "import.meta.vitest";
    if !text.contains(CONDITION) {
        return None;
    }
    with_program(path, text, |parsed| {
        parsed.program.body.iter().find_map(|statement| match statement {
            Statement::IfStatement(block)
                if block.test.span().source_text(text).contains(CONDITION) =>
            {
                Some(block.span.start as usize..block.span.end as usize)
            }
            _ => None,
        })
    })?
}

/// The titles of each plain `test` or `it`, inside plain `describe`s, and whether something could skip it.
pub(super) fn declared_tests(path: &RelPath, text: &str) -> Vec<(Vec<String>, bool)> {
    let mut found = Vec::new();
    with_program(path, text, |parsed| {
        collect(&parsed.program.body, text, &[], text.contains("only"), &mut found)
    });
    found
}

fn collect(
    statements: &[Statement<'_>],
    text: &str,
    around: &[String],
    may_skip: bool,
    found: &mut Vec<(Vec<String>, bool)>,
) {
    let speaks_of_skips =
        |source: &str| ["skip", "todo", "fails"].iter().any(|word| source.contains(word));
    let is_about_tests = |statement: &&Statement<'_>| {
        call_in(statement).is_some_and(|call| {
            ["test", "it", "describe", "suite"].contains(
                &call.callee.span().source_text(text).split(['.', '(']).next().unwrap_or_default(),
            )
        })
    };
    let (calls, hooks): (Vec<_>, Vec<_>) = statements.iter().partition(is_about_tests);
    let may_skip = may_skip
        || hooks.iter().any(|statement| speaks_of_skips(statement.span().source_text(text)));
    for call in calls.into_iter().filter_map(call_in) {
        let (Expression::Identifier(callee), [Argument::StringLiteral(title), options @ .., last]) =
            (&call.callee, &call.arguments[..])
        else {
            continue;
        };
        let titles = [around, &[title.value.to_string()]].concat();
        if matches!(callee.name.as_str(), "test" | "it") {
            found.push((titles, may_skip || speaks_of_skips(call.span.source_text(text))));
        } else if options.is_empty() {
            let body = match last {
                Argument::ArrowFunctionExpression(function) => {
                    if let ArrowFunctionBody::FunctionBody(body) = &function.body {
                        Some(body)
                    } else {
                        None
                    }
                }
                Argument::FunctionExpression(function) => function.body.as_ref(),
                _ => None,
            };
            body.into_iter()
                .for_each(|body| collect(&body.statements, text, &titles, may_skip, found));
        }
    }
}

fn call_in<'s, 'a>(statement: &'s Statement<'a>) -> Option<&'s CallExpression<'a>> {
    let Statement::ExpressionStatement(statement) = statement else { return None };
    if let Expression::CallExpression(call) = &statement.expression { Some(call) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn comment_texts(text: &str) -> Vec<&str> {
        comments(text).into_iter().map(|range| &text[range]).collect()
    }

    #[test]
    fn comments_are_told_from_patterns_templates_and_markup() {
        assert_eq!(comment_texts("const a = /[/*]/; // one\n"), ["// one"]);
        assert_eq!(comment_texts("const a = <T>`${b /* two */}`;"), ["/* two */"]);
        assert_eq!(comment_texts("const a: B = <p>it's {/* three */}</p>;"), ["/* three */"]);
        assert_eq!(comment_texts("const = ; // broken"), ["// broken"]);
    }

    #[test]
    fn imports_are_found_in_every_form() {
        let text = "import a from\n'./a'; export * from './b'; export { c } from './c';
            import d = require('./d'); type E = import('./e').E; const pattern = /[/*]/;
            await import(\n'./f'); _require(\n'./g'); run(`import './h'`); require('./far-from-it');";
        let names = parsed_imports(&RelPath::default().child("a.ts"), text).unwrap();
        assert_eq!(
            names,
            ["./a", "./b", "./c", "./d", "./e", "./f", "./g", "./h", "./far-from-it"]
        );
    }
}
