//! A contract says what "done" means for one task. This crate reads, validates and explains contracts.
//! It never looks at a workspace.

mod brief;
mod document;
mod error;
mod folder;
mod keys;
pub mod markdown;
mod model;
mod pattern;
mod quantity;
mod rules;
mod service;
mod service_set;
mod suites;
mod variables;

pub use brief::{BriefFacts, SuiteFacts, brief};
pub use error::ContractError;
pub use folder::Folder;
pub use model::*;
pub use pattern::{Pattern, any_match};
pub use quantity::{Size, Timeout};
pub use service::{Preset, Service, expand_variables, port_variable, url_variable};
pub use service_set::ServiceSet;
pub use variables::ReservedVariables;

use document::Document;
use error::Problem;
use sha2::{Digest, Sha256};

/// The file that a workspace keeps its own contract in.
pub const DEFAULT_CONTRACT: &str = "gate.toml";
/// The largest contract that is read.
pub const MAX_CONTRACT_BYTES: usize = 1 << 20;

impl Contract {
    /// Reads a contract in TOML or JSON. `name` is what errors call the file.
    pub fn parse(
        name: &str,
        text: &str,
        reserved: &ReservedVariables,
    ) -> Result<Self, ContractError> {
        if text.len() > MAX_CONTRACT_BYTES {
            let problem = Problem::new(
                "the contract is larger than 1 MiB",
                "Use globs in place of long lists.",
            );
            return Err(ContractError::new(name, text, None, problem));
        }
        // A multi-line command saved with CRLF must not hand its carriage returns to the shell.
        let text = &text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let document = Document::parse(text)
            .map_err(|(offset, problem)| ContractError::new(name, text, offset, problem))?;
        keys::deserialize(&document.value)
            .and_then(|contract| rules::validate(&contract, reserved).map(|()| contract))
            .map_err(|problem| {
                ContractError::new(name, text, document.offset_of(&problem.keys), problem)
            })
    }

    /// Identifies the rules, whatever the format, order or comments of the file they came from.
    pub fn digest(&self) -> String {
        let mut canonical =
            serde_json::to_value(self).expect("a contract holds only strings, numbers and tables");
        remove_unset(&mut canonical);
        format!("sha256:{}", hex::encode(Sha256::digest(canonical.to_string())))
    }

    /// The same rules as a file for people to edit, without the keys that are at their defaults.
    pub fn to_toml(&self) -> String {
        let mut table =
            toml::Table::try_from(self).expect("a contract holds only strings, numbers and tables");
        let mut paths: Vec<Vec<String>> = table.keys().map(|key| vec![key.clone()]).collect();
        while let Some(path) = paths.pop() {
            let (mut without, Some((key, parents))) = (table.clone(), path.split_last()) else {
                continue;
            };
            let parent = parents
                .iter()
                .try_fold(&mut without, |table, key| table.get_mut(key)?.as_table_mut());
            let removed = parent.and_then(|parent| parent.remove(key));
            if without.clone().try_into::<Self>().is_ok_and(|same| same.digest() == self.digest()) {
                table = without;
            } else if let Some(toml::Value::Table(inner)) = removed.filter(|_| parents.is_empty()) {
                paths.extend(inner.keys().map(|inner| vec![key.clone(), inner.clone()]));
            }
        }
        table.to_string()
    }
}

/// So that a digest stays the same when a later version knows more keys.
fn remove_unset(value: &mut serde_json::Value) {
    match value {
        serde_json::Value::Object(table) => {
            table.retain(|_, item| !item.is_null());
            table.values_mut().for_each(remove_unset);
        }
        serde_json::Value::Array(items) => items.iter_mut().for_each(remove_unset),
        _ => {}
    }
}

/// The JSON Schema of a contract.
pub fn schema() -> serde_json::Value {
    schemars::schema_for!(Contract).to_value()
}
