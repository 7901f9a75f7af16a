//! Edits an agent's settings in place, and keeps their order, layout and comments.

use crate::agent::Agent;
use crate::files::replace;
use gate_client::{ClientError, ClientResult};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstArray, CstInputValue, CstNode, CstObject, CstRootNode};
use serde_json::Value;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

const BYTE_ORDER_MARK: &str = "\u{feff}";

pub struct Settings {
    agent: Agent,
    pub file: PathBuf,
    /// `None` when there is no file.
    pub original: Option<String>,
    root: CstRootNode,
}

impl Settings {
    pub fn read(agent: Agent, workspace: &Path) -> ClientResult<Self> {
        let file = workspace.join(agent.settings_file());
        let unusable = |cause: &dyn std::fmt::Display| {
            ClientError::usage(format!("{}: {cause}. It was left as it is", file.display()))
        };
        let original = match fs::read_to_string(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            read => Some(read.map_err(|error| unusable(&error))?),
        };
        let options = ParseOptions {
            allow_comments: true,
            allow_trailing_commas: true,
            allow_loose_object_property_names: false,
            allow_missing_commas: false,
            allow_single_quoted_strings: false,
            ..ParseOptions::default()
        };
        let root = CstRootNode::parse(
            original.as_deref().unwrap_or_default().trim_start_matches(BYTE_ORDER_MARK),
            &options,
        )
        .map_err(|error| unusable(&error))?;
        Ok(Self { agent, file, original, root })
    }

    pub fn add(&self, command: &str) -> ClientResult<()> {
        let misshapen = |part: &str| {
            ClientError::usage(format!("{}: {part}. It was left as it is", self.file.display()))
        };
        let top = self
            .root
            .object_value_or_create()
            .ok_or_else(|| misshapen("it is not a JSON object"))?;
        if self.agent == Agent::Cursor && top.get("version").is_none() {
            top.append("version", CstInputValue::Number("1".to_owned()));
        }
        let hooks = top
            .object_value_or_create("hooks")
            .ok_or_else(|| misshapen("`hooks` is not an object"))?;
        for (moment, event) in self.agent.events() {
            let list = hooks
                .array_value_or_create(event)
                .ok_or_else(|| misshapen(&format!("`hooks.{event}` is not a list")))?;
            let entry = self.agent.entry(moment, command);
            // An entry with variables before the command is the person's own doing.
            let is_tailored =
                |handler: CstNode| self.variables_of(&handler).is_some_and(|count| count > 0);
            let is_there = |known: &CstNode| {
                known.to_serde_value().as_ref() == Some(&entry)
                    || handlers(known).into_iter().any(is_tailored)
            };
            if !list.elements().iter().any(is_there) {
                self.remove_from(&list);
                list.append(input(entry));
            }
        }
        Ok(())
    }

    /// Returns whether the gate's hook was there.
    pub fn remove(&self) -> bool {
        let Some((top, hooks)) = self.root.object_value().zip(self.hooks()) else { return false };
        let mut found = false;
        for event in hooks.properties() {
            let Some(list) = event.array_value().filter(|list| self.remove_from(list)) else {
                continue;
            };
            found = true;
            if list.elements().is_empty() {
                event.remove();
            }
        }
        top.get("hooks")
            .filter(|_| found && hooks.properties().is_empty())
            .into_iter()
            .for_each(|empty| empty.remove());
        found
    }

    /// Whether the hook is there for every event.
    pub fn is_installed(&self) -> bool {
        let has = |event: &str| {
            let list = self.hooks().and_then(|hooks| hooks.array_value(event));
            list.is_some_and(|list| {
                list.elements().iter().flat_map(handlers).any(|handler| self.is_ours(&handler))
            })
        };
        self.agent.events().iter().all(|(_, event)| has(event))
    }

    /// Whether a setting keeps the agent from running any hook.
    pub fn disables_hooks(&self) -> bool {
        let says_so = |text: String| {
            let settings = CstRootNode::parse(
                text.trim_start_matches(BYTE_ORDER_MARK),
                &ParseOptions::default(),
            )
            .ok();
            let settings = settings.and_then(|root| root.to_serde_value()).unwrap_or_default();
            settings["disableAllHooks"] == true || settings["hooksConfig"]["enabled"] == false
        };
        let local = fs::read_to_string(self.file.with_file_name("settings.local.json"));
        self.original.clone().into_iter().chain(local).any(says_so)
    }

    /// The text as it has been edited. `None` when nothing is left in it.
    pub fn text(&self) -> Option<String> {
        let mark = self
            .original
            .as_ref()
            .filter(|text| text.starts_with(BYTE_ORDER_MARK))
            .map_or("", |_| BYTE_ORDER_MARK);
        let text = format!("{mark}{}", self.root);
        let is_empty =
            matches!(&*text.split_whitespace().collect::<String>(), "" | "{}" | r#"{"version":1}"#);
        (!is_empty || self.file.is_symlink() || Some(&text) == self.original.as_ref())
            .then_some(text)
    }

    pub fn save(&self, text: Option<&str>) -> ClientResult<()> {
        let saved = match text {
            _ if text == self.original.as_deref() => Ok(()),
            None => fs::remove_file(&self.file)
                .map(|()| drop(fs::remove_dir(self.file.with_file_name("")))),
            Some(text) => replace(&self.file, text, 0o644),
        };
        saved.map_err(|error| {
            ClientError::could_not_judge(format!("can't write {}: {error}", self.file.display()))
        })
    }

    fn hooks(&self) -> Option<CstObject> {
        self.root.object_value()?.object_value("hooks")
    }

    fn remove_from(&self, list: &CstArray) -> bool {
        let mut found = false;
        for entry in list.elements() {
            let (ours, others): (Vec<_>, Vec<_>) =
                handlers(&entry).into_iter().partition(|handler| self.is_ours(handler));
            found |= !ours.is_empty();
            if others.is_empty() && !ours.is_empty() {
                entry.remove()
            } else {
                ours.into_iter().for_each(CstNode::remove)
            }
        }
        found
    }

    fn is_ours(&self, handler: &CstNode) -> bool {
        self.variables_of(handler).is_some()
    }

    /// How many variables it sets, if it runs the gate's hook.
    fn variables_of(&self, handler: &CstNode) -> Option<usize> {
        let words = shlex::split(handler.to_serde_value()?["command"].as_str()?)?;
        let start = words
            .iter()
            .position(|word| Path::new(word).ends_with("gate") && !word.contains('='))?;
        let is_hook = words[start + 1..] == ["hook", "run", &self.agent.name()];
        (is_hook && words[..start].iter().all(|word| word.contains('='))).then_some(start)
    }
}

/// An entry is a handler, or a group of them.
fn handlers(entry: &CstNode) -> Vec<CstNode> {
    let group = entry.as_object().and_then(|entry| entry.array_value("hooks"));
    group.map_or_else(|| vec![entry.clone()], |group| group.elements())
}

fn input(value: Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text),
        Value::Array(items) => CstInputValue::Array(items.into_iter().map(input).collect()),
        Value::Object(fields) => CstInputValue::Object(
            fields.into_iter().map(|(key, value)| (key, input(value))).collect(),
        ),
    }
}
