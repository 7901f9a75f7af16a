//! TOML and JSON, read into one kind of value that remembers where each key stood.

use crate::error::Problem;
use jsonc_parser::ast;
use jsonc_parser::common::Ranged;
use serde_json::Value;
use std::collections::HashMap;
use toml::de::{DeTable, DeValue};

type Offsets = HashMap<Vec<String>, usize>;
type SyntaxError = (Option<usize>, Problem);

pub(crate) struct Document {
    pub value: Value,
    offsets: Offsets,
}

impl Document {
    pub fn parse(text: &str) -> Result<Self, SyntaxError> {
        // No TOML document starts with a brace or a slash, so the text alone tells the two apart.
        if text.trim_start().starts_with(['{', '/']) {
            Self::from_json(text)
        } else {
            Self::from_toml(text)
        }
    }

    /// Where the value at `keys` stands, or else the nearest table around it.
    pub fn offset_of(&self, keys: &[String]) -> Option<usize> {
        // The rules count a single [tests] table as the first of a list.
        let mut keys = keys.to_vec();
        if keys.starts_with(&["tests".into(), "0".into()]) && !self.value["tests"].is_array() {
            keys.remove(1);
        }
        (1..=keys.len()).rev().find_map(|length| self.offsets.get(&keys[..length]).copied())
    }

    fn from_toml(text: &str) -> Result<Self, SyntaxError> {
        let invalid = |error: toml::de::Error| {
            let offset = error.span().map(|span| span.start);
            let help = if error.message().contains("duplicate") {
                "A key or a table may stand only once. Merge the two."
            } else {
                r#"Write `[table]` or `key = value`, with text in straight quotes, as in: paths = ["tests"]"#
            };
            (offset, Problem::new(format!("invalid TOML: {}", error.message()), help))
        };
        let mut offsets = Offsets::new();
        note_toml(
            &DeValue::Table(DeTable::parse(text).map_err(invalid)?.into_inner()),
            &[],
            &mut offsets,
        );
        Ok(Self { value: toml::from_str(text).map_err(invalid)?, offsets })
    }

    fn from_json(text: &str) -> Result<Self, SyntaxError> {
        let invalid = |offset: usize, cause: String| {
            let help = "JSON needs double quotes around keys and text, and commas between items.";
            (Some(offset), Problem::new(format!("invalid JSON: {cause}"), help))
        };
        let parsed = jsonc_parser::parse_to_ast(text, &Default::default(), &Default::default())
            .map_err(|error| invalid(error.range().start, error.kind().to_string()))?;
        let root = parsed.value.ok_or_else(|| invalid(0, "the text is empty".to_owned()))?;
        let mut offsets = Offsets::new();
        Ok(Self { value: convert_json(&root, &[], &mut offsets)?, offsets })
    }
}

fn child(keys: &[String], key: impl ToString) -> Vec<String> {
    keys.iter().cloned().chain([key.to_string()]).collect()
}

fn note_toml(value: &DeValue<'_>, keys: &[String], offsets: &mut Offsets) {
    let children: Vec<_> = match value {
        DeValue::Table(table) => {
            table.iter().map(|(key, item)| (child(keys, key), key.span().start, item)).collect()
        }
        DeValue::Array(items) => items
            .iter()
            .enumerate()
            .map(|(index, item)| (child(keys, index), item.span().start, item))
            .collect(),
        _ => return,
    };
    for (keys, offset, item) in children {
        note_toml(item.get_ref(), &keys, offsets);
        offsets.insert(keys, offset);
    }
}

fn convert_json(
    value: &ast::Value<'_>,
    keys: &[String],
    offsets: &mut Offsets,
) -> Result<Value, SyntaxError> {
    let mut convert_child = |key: &str, offset: usize, item: &ast::Value<'_>| {
        let keys = child(keys, key);
        if offsets.insert(keys.clone(), offset).is_some() {
            // Letting the last one win would silently drop a rule.
            return Err((
                Some(offset),
                Problem::new(format!("the key `{key}` stands twice"), "Merge the two."),
            ));
        }
        convert_json(item, &keys, offsets)
    };
    Ok(match value {
        ast::Value::Object(object) => {
            let entries = object.properties.iter().map(|property| {
                let key = property.name.as_str();
                Ok((key.to_owned(), convert_child(key, property.start(), &property.value)?))
            });
            Value::Object(entries.collect::<Result<_, _>>()?)
        }
        ast::Value::Array(array) => {
            let items = array.elements.iter().enumerate();
            items
                .map(|(index, item)| convert_child(&index.to_string(), item.start(), item))
                .collect::<Result<_, _>>()?
        }
        ast::Value::StringLit(text) => text.value.as_ref().into(),
        ast::Value::NumberLit(number) => {
            number.value.parse().map_or_else(|_| number.value.into(), Value::Number)
        }
        ast::Value::BooleanLit(boolean) => boolean.value.into(),
        ast::Value::NullKeyword(_) => Value::Null,
    })
}
