//! The store's keys. Numbers in them are zero-padded, so that they sort. No id has a slash.

use crate::TaskId;

pub const VERSION: &str = "version";
pub const ALL_EVENTS: &str = "event/";
pub const BY_AGE: &str = "created/";
/// The tasks that have a run to finish.
pub const UNFINISHED: &str = "unfinished/";

pub fn by_state(state: crate::State) -> String {
    format!("by-state/{state}/")
}

pub fn task(id: &TaskId) -> String {
    format!("task/{id}")
}

pub fn contract(id: &TaskId) -> String {
    format!("contract/{id}")
}

pub fn brief(id: &TaskId) -> String {
    format!("brief/{id}")
}

pub fn attempts(id: &TaskId) -> String {
    format!("attempt/{id}/")
}

pub fn events(id: &TaskId) -> String {
    format!("task-event/{id}/")
}

pub fn request(id: &TaskId, request_id: &str) -> String {
    format!("request/{id}/{request_id}")
}

pub fn numbered(prefix: &str, number: impl Into<u64>) -> String {
    format!("{prefix}{:020}", number.into())
}
