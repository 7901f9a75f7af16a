//! The tests that a file's text declares under pytest's usual naming rules. In doubt, a test is left out.

use crate::python::syntax::{statements, with_module};
use gate_ecosystem::{Example, defined_names};
use gate_snapshot::RelPath;
use ruff_python_ast::{Decorator, Stmt, StmtClassDef};
use ruff_text_size::Ranged;
use std::collections::BTreeMap;

/// Decorators that are known to leave a test in place under its own name.
const HARMLESS_DECORATORS: &[&str] =
    &["pytest.mark.", "mark.", "unittest.", "mock.", "patch", "skip", "given"];

pub(super) fn tests(text: &str) -> Vec<String> {
    // Either can take a test away again.
    if text.contains("__test__") || text.contains("globals()") {
        return Vec::new();
    }
    let read = |body: &[Stmt]| {
        let deletes = statements(body).into_iter().any(|statement| {
            statement.is_delete_stmt() && text[statement.range()].to_lowercase().contains("test")
        });
        if deletes { Vec::new() } else { declared_in(body, text) }
    };
    with_module(text, |module| read(module.suite())).unwrap_or_default()
}

fn declared_in(body: &[Stmt], text: &str) -> Vec<String> {
    let is_harmless = |decorator: &Decorator| {
        HARMLESS_DECORATORS
            .iter()
            .any(|start| text[decorator.expression.range()].starts_with(start))
    };
    // A later definition replaces an earlier one of the same name.
    let mut by_name: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for statement in body {
        match statement {
            Stmt::FunctionDef(function) => {
                let is_test = function.name.starts_with("test_")
                    && function.decorator_list.iter().all(is_harmless);
                by_name.insert(
                    &function.name,
                    is_test.then(|| function.name.to_string()).into_iter().collect(),
                );
            }
            Stmt::ClassDef(class) => {
                let is_collected =
                    is_test_class(class, text) && class.decorator_list.iter().all(is_harmless);
                let members =
                    if is_collected { declared_in(&class.body, text) } else { Vec::new() };
                by_name.insert(
                    &class.name,
                    members.iter().map(|member| format!("{}::{member}", class.name)).collect(),
                );
            }
            _ => {}
        }
    }
    by_name.into_values().flatten().collect()
}

fn is_test_class(class: &StmtClassDef, text: &str) -> bool {
    let bases: Vec<&str> = class
        .bases()
        .iter()
        .map(|base| &text[base.range()])
        .filter(|base| *base != "object")
        .collect();
    let defines = |name: &str| {
        class.body.iter().any(
            |member| matches!(member, Stmt::FunctionDef(method) if method.name.as_str() == name),
        )
    };
    let is_plain = bases.is_empty()
        && class.name.starts_with("Test")
        && !defines("__init__")
        && !defines("__new__");
    let is_unittest = matches!(
        bases[..],
        ["TestCase"
            | "unittest.TestCase"
            | "IsolatedAsyncioTestCase"
            | "unittest.IsolatedAsyncioTestCase"]
    );
    class.keywords().is_empty() && (is_plain || is_unittest)
}

/// Each `>>>` line with what follows it, up to the next one or the end of the paragraph.
pub(super) fn doctests(path: &RelPath, text: &str) -> Vec<Example> {
    let (mut examples, mut owner, mut is_open): (Vec<Example>, &str, bool) =
        (Vec::new(), "", false);
    for (line, number) in text.lines().map(str::trim).zip(1..) {
        let content = line.trim_matches(['"', '\'']);
        if content.starts_with(">>>") {
            examples.push(Example { owner: owner.to_owned(), line: number, lines: Vec::new() });
            is_open = true;
        } else if !is_open
            && path.extension() == "py"
            && ["def ", "class ", "async def "].iter().any(|start| line.starts_with(start))
        {
            owner = defined_names(line).next().unwrap_or_default();
        }
        is_open &= !content.is_empty();
        if is_open && let Some(example) = examples.last_mut() {
            example.lines.push(content.split_whitespace().collect());
        }
        is_open &= !line.ends_with("\"\"\"") && !line.ends_with("'''");
    }
    examples
}

#[cfg(test)]
mod test {
    #[test]
    fn only_what_pytest_surely_collects_is_declared() {
        let text = "
import missing
def test_plain(): ...
@pytest.mark.parametrize('n', [1])
async def test_marked(n): ...
@pytest.fixture
def test_fixture(): ...
def helper():
    def test_inner(): ...
if WINDOWS:
    def test_conditional(): ...
class TestGroup:
    def test_method(self): ...
class TestWithInit:
    def __init__(self): ...
    def test_never(self): ...
class Cases(unittest.TestCase):
    def test_old_style(self): ...
class Mixin:
    def test_mixed_in(self): ...
";
        assert_eq!(
            super::tests(text),
            ["Cases::test_old_style", "TestGroup::test_method", "test_marked", "test_plain"]
        );
    }
}
