//! Turns a document into a contract, and uses the schema to explain a wrong key or value.

use crate::error::Problem;
use crate::model::Contract;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value};
use serde_path_to_error::Segment;
use std::sync::LazyLock;

static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<Contract>().to_value()
});

pub(crate) fn deserialize(value: &Value) -> Result<Contract, Problem> {
    check_shape(value, &SCHEMA, &mut Vec::new())?;
    serde_path_to_error::deserialize(value).map_err(|error| {
        let mut keys: Vec<String> = (error.path().iter())
            .map(|segment| match segment {
                Segment::Seq { index } => index.to_string(),
                other => other.to_string(),
            })
            .collect();
        let cause = error.inner().to_string();
        if let Some(missing) = cause.strip_prefix("missing field `") {
            let (table, missing) = (keys.join("."), missing.trim_end_matches('`'));
            keys.push(missing.to_owned());
            return Problem::new(format!("`{table}` needs a `{missing}`"), description(&keys))
                .at(keys);
        }
        Problem::new(format!("`{}`: {cause}", name(&keys)), description(&keys)).at(keys)
    })
}

/// Checks keys, kinds of value and choices. Serde alone would also take a list for a table, field by field.
fn check_shape(value: &Value, schema: &Value, keys: &mut Vec<String>) -> Result<(), Problem> {
    let schema = form_for(schema, kind_of(value));
    let allowed: Vec<&str> = match &schema["type"] {
        Value::Array(kinds) => kinds.iter().filter_map(Value::as_str).collect(),
        kind => kind.as_str().into_iter().collect(),
    };
    if let Some(expected) = allowed.first().filter(|_| !allowed.contains(&kind_of(value))) {
        let subject =
            if keys.is_empty() { "the contract".to_owned() } else { format!("`{}`", name(keys)) };
        let verb =
            if keys.last().is_some_and(|key| is_index(key)) { "must hold" } else { "must be" };
        let message =
            format!("{subject} {verb} {}, not {}", in_words(expected), in_words(kind_of(value)));
        return Err(Problem::new(message, description(keys)).at(keys.iter()));
    }
    let children: Vec<(String, &Value)> = match value {
        Value::Object(table) => table.iter().map(|(key, item)| (key.clone(), item)).collect(),
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect()
        }
        Value::String(text) => return check_choice(text, schema, keys),
        _ => return Ok(()),
    };
    for (key, item) in children {
        keys.push(key);
        let inner =
            schema_below(schema, &keys[keys.len() - 1]).ok_or_else(|| unknown_key(schema, keys))?;
        check_shape(item, inner, keys)?;
        keys.pop();
    }
    Ok(())
}

/// Where a key has several forms, the one for this kind of value, or else the first.
fn form_for<'a>(schema: &'a Value, kind: &str) -> &'a Value {
    let Some(forms) = schema["anyOf"].as_array() else { return schema };
    forms.iter().find(|form| form["type"] == kind).unwrap_or(&forms[0])
}

fn check_choice(text: &str, schema: &Value, keys: &[String]) -> Result<(), Problem> {
    let choices: Vec<&str> =
        schema["enum"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
    if choices.is_empty() || choices.contains(&text) {
        return Ok(());
    }
    let help = format!(
        "Did you mean `{}`? The choices are: {}.",
        nearest(text, &choices),
        choices.join(", ")
    );
    Err(Problem::new(format!("`{}` can't be `{text}`", name(keys)), help).at(keys))
}

fn unknown_key(schema: &Value, keys: &[String]) -> Problem {
    let (key, table) = keys.split_last().expect("an unknown key has a name");
    let known: Vec<&str> =
        properties(schema).map(|(key, _)| key.as_str()).filter(|key| *key != "$schema").collect();
    let homes: Vec<String> = properties(&SCHEMA)
        .filter(|(_, table)| form_for(table, "object")["properties"].get(key).is_some())
        .map(|(table, _)| format!("[{table}]"))
        .collect();
    let nearest = nearest(key, &known);
    let suggestion = if strsim::damerau_levenshtein(key, nearest) <= 1 {
        format!("Did you mean `{nearest}`?")
    } else if !homes.is_empty() {
        format!("`{key}` belongs under {}.", homes.join(" or "))
    } else if SCHEMA["properties"].get(key).is_some() {
        format!("`{key}` belongs at the top level, which in TOML is above the first table.")
    } else {
        format!("Did you mean `{nearest}`?")
    };
    let place = if table.is_empty() { String::new() } else { format!(" in [{}]", name(table)) };
    Problem::new(
        format!("unknown key `{key}`{place}"),
        format!("{suggestion} The keys here are: {}.", known.join(", ")),
    )
    .at(keys)
}

fn nearest<'a>(written: &str, known: &[&'a str]) -> &'a str {
    let likeness =
        |candidate: &str| strsim::jaro_winkler(&written.to_lowercase(), &candidate.to_lowercase());
    known.iter().copied().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or_default()
}

fn properties(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flat_map(Map::iter)
}

fn schema_below<'a>(schema: &'a Value, key: &str) -> Option<&'a Value> {
    let schema = form_for(schema, if is_index(key) { "array" } else { "object" });
    [&schema["properties"][key], &schema["items"], &schema["additionalProperties"]]
        .into_iter()
        .find(|s| s.is_object())
}

/// The description of the innermost key along `keys` that has one.
fn description(keys: &[String]) -> String {
    let schemas = keys.iter().scan(&*SCHEMA, |schema, key| {
        *schema = schema_below(schema, key)?;
        Some((key, *schema))
    });
    let described = schemas.filter(|(key, _)| !is_index(key));
    match described.filter_map(|(key, schema)| Some((key, schema["description"].as_str()?))).last()
    {
        Some((key, text)) => format!("`{key}`: {}", text.replace('\n', " ")),
        None => "A contract is a table with keys such as `artifacts` and `tests`.".to_owned(),
    }
}

fn is_index(key: &str) -> bool {
    key.parse::<usize>().is_ok()
}

fn name(keys: &[String]) -> String {
    keys.iter().map(String::as_str).filter(|key| !is_index(key)).collect::<Vec<_>>().join(".")
}

fn kind_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

fn in_words(kind: &str) -> &str {
    match kind {
        "boolean" => "true or false",
        "number" => "a fraction",
        "integer" => "a whole number",
        "string" => "text in quotes",
        "array" => "a list",
        "object" => "a table",
        other => other,
    }
}
