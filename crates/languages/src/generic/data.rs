//! Whether a file of JSON, TOML or YAML parses.

use gate_ecosystem::Lines;
use gate_snapshot::RelPath;
use gate_verdict::Lint;

/// The line, where it is known, and the message.
type SyntaxError = (Option<u32>, String);

pub(super) fn first_error(path: &RelPath, text: &str, original: Option<&str>) -> Option<Lint> {
    let (line, message) = error_in(path, text, original)?;
    Some(Lint { path: path.clone(), line, rule: "Its parser".to_owned(), message })
}

/// A file that was a template, or broken, all along is not held to its format.
fn error_in(path: &RelPath, text: &str, original: Option<&str>) -> Option<SyntaxError> {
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
    let error = parse(text)?;
    let is_held_to_its_format = original.map_or(!is_template, |original| parse(original).is_none());
    is_held_to_its_format.then_some(error)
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
