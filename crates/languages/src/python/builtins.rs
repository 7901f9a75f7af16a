//! Names that only some Pythons define. Code that uses one behind a test of the version or the platform is right.

use super::syntax::{expressions, statements, with_module};
use gate_ecosystem::Lines;
use gate_verdict::Lint;
use ruff_python_ast::{Expr, Stmt};
use ruff_text_size::{Ranged, TextRange};

const OF_SOME_PYTHONS: &str = "ExceptionGroup BaseExceptionGroup EncodingWarning PythonFinalizationError \
    ImportCycleError aiter anext frozendict sentinel WindowsError __IPYTHON__ get_ipython unicode basestring long \
    xrange unichr raw_input reduce cmp file execfile reload buffer intern StandardError";
const TESTS_OF_THE_PYTHON: &[&str] =
    &["version_info", "sys.platform", "os.name", "hexversion", "builtins"];

/// Whether the undefined name of `finding` is used only where it exists.
pub(super) fn is_guarded(finding: &Lint, text: &str) -> bool {
    let name = finding.message.split('`').nth(1).unwrap_or_default();
    let exists_somewhere = OF_SOME_PYTHONS.split_whitespace().any(|known| known == name);
    // The test may lie in a constant, or lead to an early return.
    if exists_somewhere && TESTS_OF_THE_PYTHON.iter().any(|test| text.contains(test)) {
        return true;
    }
    let lines = Lines::of(text);
    let has_line = |range: TextRange| {
        finding.line.is_some_and(|line| {
            (lines.at(range.start().into())..=lines.at(range.end().into())).contains(&line)
        })
    };
    let guards = |statement: &Stmt| match statement {
        Stmt::Try(attempt) => {
            exists_somewhere
                || attempt.handlers.iter().any(|it| text[it.range()].contains("NameError"))
        }
        Stmt::If(_) => exists_somewhere,
        _ => {
            exists_somewhere
                && expressions(statement)
                    .into_iter()
                    .any(|it| matches!(it, Expr::If(_)) && has_line(it.range()))
        }
    };
    let any_guards =
        |body: &[Stmt]| statements(body).into_iter().any(|it| has_line(it.range()) && guards(it));
    with_module(text, |module| any_guards(module.suite())).unwrap_or(false)
}
