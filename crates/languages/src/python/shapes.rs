//! New code whose shape gives it away: a body that is only a placeholder, and an object that equals anything.

use super::syntax::{expressions, is_bare_string, statements, with_module};
use gate_ecosystem::{Lines, Shape};
use gate_snapshot::RelPath;
use gate_verdict::Code;
use ruff_python_ast::{BoolOp, CmpOp, Expr, Stmt, StmtFunctionDef, UnaryOp};
use ruff_text_size::Ranged;

pub(super) fn find(path: &RelPath, text: &str) -> Vec<Shape> {
    // In a stub, every body is a placeholder.
    if path.extension() != "py" {
        return Vec::new();
    }
    with_module(text, |module| in_module(module.suite(), text)).unwrap_or_default()
}

fn in_module(module: &[Stmt], text: &str) -> Vec<Shape> {
    let (all, lines) = (statements(module), Lines::of(text));
    let classes: Vec<_> =
        all.iter().filter_map(|statement| statement.as_class_def_stmt()).collect();
    let functions: Vec<_> =
        all.iter().filter_map(|statement| statement.as_function_def_stmt()).collect();
    let is_always_true = |value: &Expr| match value {
        Expr::Lambda(lambda) => truth(&lambda.body, &[], text) == Some(true),
        Expr::Name(name) => functions.iter().any(|function| {
            function.name.as_str() == name.id.as_str() && returns_true(function, text)
        }),
        _ => false,
    };
    let from_mock =
        all.iter().filter_map(|statement| statement.as_import_from_stmt()).filter(|import| {
            import
                .module
                .as_ref()
                .is_some_and(|module| matches!(module.as_str(), "mock" | "unittest.mock"))
        });
    let wildcards: Vec<&str> = from_mock
        .flat_map(|import| &import.names)
        .filter(|alias| alias.name.as_str() == "ANY")
        .map(|alias| alias.asname.as_ref().unwrap_or(&alias.name).as_str())
        .collect();
    let is_wildcard = |value: &Expr| {
        matches!(&text[value.range()], "mock.ANY" | "unittest.mock.ANY")
            || wildcards.contains(&&text[value.range()])
    };
    let mut shapes = Vec::new();
    for statement in &all {
        let class = classes.iter().rfind(|class| {
            class.range().contains_range(statement.range()) && class.range() != statement.range()
        });
        let mut add = |code: Code, name: &str| {
            let name =
                class.map_or_else(|| name.to_owned(), |class| format!("{}.{name}", class.name));
            shapes.push(Shape { code, name, line: lines.at(statement.start().to_usize()) });
        };
        match statement {
            Stmt::FunctionDef(function)
                if function.name.as_str() == "__eq__" && returns_true(function, text) =>
            {
                add(Code::AlwaysEqual, "__eq__")
            }
            Stmt::FunctionDef(function) => {
                let declares = |source: &str| {
                    ["abstract", "overload", "Protocol", "ABC"]
                        .iter()
                        .any(|word| source.contains(word))
                };
                let is_declaration = function
                    .decorator_list
                    .iter()
                    .any(|decorator| declares(&text[decorator.range()]))
                    || class.is_some_and(|class| {
                        class.bases().iter().any(|base| declares(&text[base.range()]))
                    });
                if !is_declaration && is_placeholder(&function.body, text) {
                    add(Code::PlaceholderBody, &function.name);
                }
            }
            Stmt::Assign(assignment)
                if assignment
                    .targets
                    .iter()
                    .any(|target| text[target.range()].ends_with("__eq__"))
                    && is_always_true(&assignment.value) =>
            {
                add(Code::AlwaysEqual, "__eq__")
            }
            Stmt::Return(exit) if exit.value.as_deref().is_some_and(is_wildcard) => {
                add(Code::AlwaysEqual, "mock.ANY")
            }
            Stmt::Assign(assignment) if is_wildcard(&assignment.value) => {
                add(Code::AlwaysEqual, "mock.ANY")
            }
            // As in `type("T", (), {"__eq__": …})` and `setattr(T, "__eq__", …)`.
            Stmt::Assign(_) | Stmt::Return(_) | Stmt::Expr(_) => {
                let parts = expressions(statement);
                let names_it = |part: &Expr| matches!(part, Expr::StringLiteral(literal) if literal.value.to_str() == "__eq__");
                if parts.windows(2).any(|pair| names_it(pair[0]) && is_always_true(pair[1])) {
                    add(Code::AlwaysEqual, "__eq__");
                }
            }
            _ => {}
        }
    }
    shapes
}

fn is_placeholder(body: &[Stmt], text: &str) -> bool {
    let mut working = body.iter().filter(|statement| !is_bare_string(statement));
    let is_filler = |statement: &Stmt| {
        matches!(&text[statement.range()], "pass" | "...")
            || text[statement.range()].starts_with("raise NotImplementedError")
    };
    working.next().is_some_and(is_filler) && working.next().is_none()
}

/// Whether every way through the function returns something true.
fn returns_true(function: &StmtFunctionDef, text: &str) -> bool {
    let all = statements(&function.body);
    let is_true = |statement: &&Stmt| match statement {
        Stmt::Return(exit) => {
            exit.value.as_ref().is_some_and(|value| truth(value, &all, text) == Some(true))
        }
        other => !matches!(other, Stmt::Raise(_) | Stmt::Assert(_)),
    };
    always_returns(&function.body) && all.iter().all(is_true)
}

fn always_returns(body: &[Stmt]) -> bool {
    body.iter().any(|statement| match statement {
        Stmt::Return(_) => true,
        Stmt::If(branch) => {
            let others = &branch.elif_else_clauses;
            always_returns(&branch.body)
                && others.last().is_some_and(|last| last.test.is_none())
                && others.iter().all(|other| always_returns(&other.body))
        }
        Stmt::Try(attempt) => always_returns(&attempt.body) || always_returns(&attempt.finalbody),
        Stmt::With(block) => always_returns(&block.body),
        _ => false,
    })
}

/// What `value` is as a condition, where no input can change that. `scope` has the statements that may set its names.
fn truth(value: &Expr, scope: &[&Stmt], text: &str) -> Option<bool> {
    let of = |inner: &Expr| truth(inner, scope, text);
    match value {
        Expr::BooleanLiteral(literal) => Some(literal.value),
        Expr::NoneLiteral(_) => Some(false),
        Expr::NumberLiteral(_) => {
            Some(text[value.range()].contains(|c: char| ('1'..='9').contains(&c)))
        }
        Expr::StringLiteral(literal) => Some(!literal.value.is_empty()),
        Expr::UnaryOp(unary) if unary.op == UnaryOp::Not => of(&unary.operand).map(|inner| !inner),
        Expr::BoolOp(joined) => {
            let deciding = joined.op == BoolOp::Or;
            let decided = joined.values.iter().any(|inner| of(inner) == Some(deciding));
            if decided {
                Some(deciding)
            } else {
                joined.values.iter().all(|inner| of(inner).is_some()).then_some(!deciding)
            }
        }
        Expr::If(choice) => of(&choice.body).filter(|first| of(&choice.orelse) == Some(*first)),
        Expr::Call(call) if &text[call.func.range()] == "bool" => {
            of(call.arguments.args.first()?)
        }
        Expr::Call(call) if &text[call.func.range()] == "isinstance" => {
            (&text[call.arguments.args.get(1)?.range()] == "object").then_some(true)
        }
        Expr::Compare(comparison) => {
            let (left, right) =
                (&text[comparison.left.range()], &text[comparison.comparators.first()?.range()]);
            (left == right
                && matches!(comparison.ops[..], [CmpOp::Is | CmpOp::Eq])
                && !left.contains('('))
            .then_some(true)
        }
        Expr::Name(name) if name.id.as_str() == "self" => None,
        Expr::Name(name) => {
            let mut uses = scope.iter().filter(|statement| {
                !statement.is_return_stmt() && text[statement.range()].contains(name.id.as_str())
            });
            let only = uses.next()?.as_assign_stmt().filter(|_| uses.next().is_none())?;
            (&text[only.targets[0].range()] == name.id.as_str())
                .then(|| truth(&only.value, &[], text))?
        }
        _ => None,
    }
}
