//! Whether the changed files parse. Where a language's own tool can say so without running anything, it does.

use super::{python_syntax, tool_failed};
use crate::languages::{Lines, javascript, on_deep_stack, python};
use crate::new_findings::Lint;
use crate::outcome::Checked;
use crate::run::Run;
use crate::tree_view::TreeView;
use gate_contract::Timeout;
use gate_sandbox::{End, ReportChannel};
use gate_snapshot::{RelPath, Tree};
use std::ffi::OsString;

/// The line, where it is known, and the message.
type SyntaxError = (Option<u32>, String);

/// Node's words for what it doesn't run, but a compiler such as Babel does.
const COMPILED_SYNTAX: &[&str] = &[
    "Unexpected",
    "unexpected token",
    "Cannot use",
    "await is only valid",
    "missing )",
    "Missing initializer",
];
const NODE_CHECK: &str = r#"node=$1; shift; index=0
for file; do printf '\0%s\n' $index; "$node" --check "$file" 2>&1; index=$((index + 1)); done; printf '\0done'"#;
const BATCH: usize = 2000;

pub(super) fn is_checked(path: &RelPath) -> bool {
    python::is_python(path)
        || javascript::is_script(path)
        || matches!(path.extension(), "rs" | "go" | "json" | "toml" | "yaml" | "yml")
}

/// At most one for each file. Its `rule` names who could not read it.
pub(super) fn errors(run: &Run<'_>, files: &[&RelPath]) -> Checked<Vec<Lint>> {
    let mut errors = Vec::new();
    for &path in files.iter().filter(|path| !python::is_python(path) && path.extension() != "go") {
        let (text, original) =
            (run.snapshot.text(path)?.unwrap_or_default(), run.task_spec.baseline.text(path)?);
        let (reader, error) = match path.extension() {
            // A file that `include!` reads may hold a lone expression.
            "rs" => (
                "Rust",
                rust(&text).filter(|_| rust(&format!("fn main() {{ {text}\n}}")).is_some()),
            ),
            "json" | "toml" | "yaml" | "yml" => {
                ("Its parser", data(path, &text, original.as_deref()))
            }
            "ts" | "mts" | "cts" | "tsx" => ("TypeScript", javascript::syntax_error(path, &text)),
            _ => ("JavaScript", javascript::syntax_error(path, &text)),
        };
        errors.extend(error.map(|(line, message)| Lint {
            path: path.clone(),
            line,
            rule: reader.to_owned(),
            message,
        }));
    }
    let of = |extensions: &[&str]| -> Vec<&RelPath> {
        files
            .iter()
            .copied()
            .filter(|path| {
                extensions.contains(&path.extension())
                    && errors.iter().all(|error| error.path != **path)
            })
            .collect()
    };
    let (for_python, for_node, for_go) =
        (of(&["py", "pyi"]), of(&["js", "mjs", "cjs"]), of(&["go"]));
    errors.extend(python_syntax::errors(run, &for_python)?);
    for batch in for_node.chunks(BATCH) {
        errors.extend(node_check(run, batch)?);
    }
    for batch in for_go.chunks(BATCH) {
        errors.extend(gofmt(run, batch)?);
    }
    Ok(errors)
}

fn rust(text: &str) -> Option<SyntaxError> {
    on_deep_stack(text, || {
        syn::parse_file(text).err().map(|error| {
            (
                Some(error.span().start().line as u32),
                error.to_string().replace(
                    "cannot parse string into token stream",
                    "a bracket, a string or a comment is not closed",
                ),
            )
        })
    })?
}

/// A file that was a template, or broken, all along is not held to its format.
fn data(path: &RelPath, text: &str, original: Option<&str>) -> Option<SyntaxError> {
    let has_comments = path.is_below_any(&[".vscode", ".devcontainer"])
        || [
            "sconfig",
            "pyrightconfig",
            "rc.",
            "deno",
            "turbo",
            "biome",
            "devcontainer",
            "api-extractor",
            "typedoc",
        ]
        .iter()
        .any(|part| path.name().contains(part));
    let is_strict =
        !has_comments && original.is_none_or(|original| strict_json(original).is_none());
    let parse = |text: &str| match path.extension() {
        "json" if is_strict => strict_json(text),
        "json" => jsonc_parser::parse_to_ast(text, &Default::default(), &Default::default())
            .err()
            .map(|error| (Some(error.line_display() as u32), error.kind().to_string())),
        "toml" => text.parse::<toml::Table>().err().map(|error| {
            (error.span().map(|span| Lines::of(text).at(span.start)), error.message().to_owned())
        }),
        _ => {
            let error = saphyr_parser::Parser::new_from_str(text).find_map(Result::err)?;
            Some((Some(error.marker().line() as u32), error.info().to_owned()))
        }
    };
    let is_template = text.contains("{%") || text.replace("${{", "").contains("{{");
    parse(text).filter(|_| original.map_or(!is_template, |original| parse(original).is_none()))
}

/// Several documents in a row are fine, as in a log.
fn strict_json(text: &str) -> Option<SyntaxError> {
    let error = serde_json::Deserializer::from_str(text)
        .into_iter::<serde::de::IgnoredAny>()
        .find_map(Result::err)?;
    Some((
        Some(error.line() as u32),
        error.to_string().split(" at line ").next().unwrap_or_default().to_owned(),
    ))
}

/// Node knows errors that no grammar has, such as a name that is declared twice.
fn node_check(run: &Run<'_>, files: &[&RelPath]) -> Checked<Vec<Lint>> {
    let executor = &run.executor;
    let mut job =
        executor.job(&executor.mounts(&TreeView::delivery())?, ["/bin/sh", "-c", NODE_CHECK, "sh"]);
    job.argv.push(executor.tools().require_installed("node")?.into());
    job.argv.extend(absolute(run, files));
    job.environment.remove(&OsString::from("NODE_OPTIONS"));
    job.report = ReportChannel::StandardOutput;
    let finished = executor.run(None, &job, Timeout::DEFAULT)?;
    let report = String::from_utf8_lossy(finished.report.as_deref().unwrap_or_default());
    let records =
        report.strip_suffix("\0done").ok_or_else(|| tool_failed("node --check", &finished))?;
    let error = |record: &str| {
        let mut lines = record.lines();
        let path = *files.get(lines.next()?.parse::<usize>().ok()?)?;
        let line = lines.clone().find_map(|line| {
            line.rsplit_once(':').filter(|(file, _)| file.ends_with(&*path.name()))?.1.parse().ok()
        });
        let message = lines.find_map(|line| line.strip_prefix("SyntaxError: "))?;
        let is_real = !COMPILED_SYNTAX.iter().any(|words| message.contains(words));
        is_real.then(|| Lint {
            path: path.clone(),
            line,
            rule: "node --check".to_owned(),
            message: message.to_owned(),
        })
    };
    Ok(records.split('\0').filter_map(error).collect())
}

fn gofmt(run: &Run<'_>, files: &[&RelPath]) -> Checked<Vec<Lint>> {
    let executor = &run.executor;
    let mut job = executor.job(
        &executor.mounts(&TreeView::delivery())?,
        [executor.tools().require_installed("gofmt")?.into(), OsString::from("-l")],
    );
    job.argv.extend(absolute(run, files));
    job.report = ReportChannel::StandardOutput;
    let finished = executor.run(None, &job, Timeout::DEFAULT)?;
    let error = |line: &str| {
        let (file, rest) = line.split_once(".go:")?;
        let (place, message) = rest.split_once(": ")?;
        let line = place.split(':').next()?.parse().ok();
        Some(Lint {
            path: executor.relative(&format!("{file}.go"))?,
            line,
            rule: "Go".to_owned(),
            message: message.to_owned(),
        })
    };
    let mut errors: Vec<Lint> = finished.output.text().lines().filter_map(error).collect();
    errors.dedup_by(|later, earlier| later.path == earlier.path);
    if errors.is_empty() && finished.end != End::Exited(0) {
        Err(tool_failed("gofmt", &finished).into())
    } else {
        Ok(errors)
    }
}

pub(super) fn absolute<'a>(
    run: &'a Run<'_>,
    files: &'a [&RelPath],
) -> impl Iterator<Item = OsString> + 'a {
    files.iter().map(|path| run.task_spec.workspace.join(path).into())
}
