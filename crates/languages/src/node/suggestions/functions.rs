//! How to break a function of JavaScript's or TypeScript's.

use crate::node::syntax::with_program;
use gate_ecosystem::BreakableFunction;
use gate_snapshot::RelPath;
use oxc_ast::AstKind;
use oxc_ast::ast::ArrowFunctionBody;
use oxc_ast_visit::Visit;
use oxc_span::{GetSpan, Span};

/// TypeScript would take what follows a plain `throw` for dead code, and no longer narrow its types.
const FAILURE: &str = "JSON.parse(\"broken on purpose\")";

struct Functions<'a> {
    text: &'a str,
    /// That of the variable, property or method which was entered last.
    name: String,
    found: Vec<BreakableFunction>,
}

pub(super) fn find(path: &RelPath, text: &str) -> Vec<BreakableFunction> {
    let found = with_program(path, text, |parsed| {
        let mut functions = Functions { text, name: String::new(), found: Vec::new() };
        functions.visit_program(&parsed.program);
        functions.found
    });
    found.unwrap_or_default()
}

impl Functions<'_> {
    fn name_after(&mut self, target: Span) {
        let written = target.source_text(self.text).split(':').next().unwrap_or_default();
        self.name = written.rsplit('.').next().unwrap_or_default().trim().to_owned();
    }

    fn break_block(&mut self, body: Span) {
        let start = body.start as usize + 1;
        let name = std::mem::take(&mut self.name);
        self.found.push(BreakableFunction {
            name,
            replaced: start..start,
            replacement: format!("{FAILURE};"),
        });
    }

    fn break_expression(&mut self, body: Span) {
        self.found.push(BreakableFunction {
            name: std::mem::take(&mut self.name),
            replaced: body.start as usize..body.end as usize,
            replacement: format!("({FAILURE}, {})", body.source_text(self.text)),
        });
    }
}

impl<'a> Visit<'a> for Functions<'_> {
    fn enter_node(&mut self, node: AstKind<'a>) {
        match node {
            AstKind::VariableDeclarator(variable) => self.name_after(variable.id.span()),
            AstKind::AssignmentExpression(assignment) => self.name_after(assignment.left.span()),
            AstKind::ObjectProperty(property) => self.name_after(property.key.span()),
            AstKind::MethodDefinition(method) => self.name_after(method.key.span()),
            AstKind::CallExpression(_) | AstKind::ExpressionStatement(_) => self.name.clear(),
            AstKind::Function(function) => {
                if let Some(id) = &function.id {
                    self.name_after(id.span);
                }
                if let Some(body) = &function.body {
                    self.break_block(body.span);
                }
            }
            AstKind::ArrowFunctionExpression(arrow) => match &arrow.body {
                ArrowFunctionBody::FunctionBody(block) => self.break_block(block.span),
                expression => self.break_expression(expression.span()),
            },
            _ => {}
        }
    }
}
