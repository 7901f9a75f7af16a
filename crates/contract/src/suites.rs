//! `tests` is one table, or a list with a table for each suite.

use crate::model::Tests;
use crate::{Folder, Pattern};
use schemars::{Schema, SchemaGenerator, json_schema};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::fmt;

impl Tests {
    pub fn folder(&self) -> Folder {
        self.dir.clone().unwrap_or_default()
    }

    /// The same suite, with each path and test id given from the top of the workspace.
    pub fn with_full_paths(&self) -> Self {
        let folder = self.folder();
        let join = |patterns: &[Pattern]| patterns.iter().map(|it| folder.join(it)).collect();
        // Verdicts print ids from the top, and people copy them from there.
        let full_ids = |ids: &[String]| -> Vec<String> {
            let is_full = |id: &str| folder.is_root() || id.starts_with(&format!("{folder}/"));
            let full = |id: &String| {
                let id = id.trim_start_matches("./");
                if is_full(id) { id.to_owned() } else { format!("{folder}/{id}") }
            };
            if folder.is_root() { ids.to_vec() } else { ids.iter().map(full).collect() }
        };
        Self {
            paths: join(&self.paths),
            unlock: join(&self.unlock),
            build_inputs: join(&self.build_inputs),
            report: self.report.as_ref().map(|report| folder.join(report)),
            must_pass: self.must_pass.as_deref().map(full_ids),
            known_failures: full_ids(&self.known_failures),
            ..self.clone()
        }
    }
}

/// One suite is written as a table, so that its contract has the same digest in both forms.
pub(crate) fn serialize<S: Serializer>(suites: &[Tests], output: S) -> Result<S::Ok, S::Error> {
    match suites {
        [only] => only.serialize(output),
        _ => suites.serialize(output),
    }
}

pub(crate) fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Tests>, D::Error> {
    input.deserialize_any(TableOrList)
}

pub(crate) fn schema(generator: &mut SchemaGenerator) -> Schema {
    let suite = generator.subschema_for::<Tests>();
    json_schema!({ "anyOf": [suite, { "type": "array", "items": suite }, { "type": "null" }] })
}

/// An untagged enum would lose the place and the cause of a mistake.
struct TableOrList;

impl<'de> Visitor<'de> for TableOrList {
    type Value = Vec<Tests>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a table, or a list of tables")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Vec::new())
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Self::Value, A::Error> {
        Ok(vec![Tests::deserialize(MapAccessDeserializer::new(table))?])
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(list))
    }
}
