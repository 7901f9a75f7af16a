//! Issues and pull requests, through `gh`. Each thing that is posted has a marker, so that it is posted once.

use crate::error::{Outcome, Trouble};
use crate::git::{Repository, command_outside_hook};
use crate::issue::Issue;
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// GitHub refuses more than 65,536.
const LONGEST_BODY: usize = 60_000;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Item {
    number: u64,
    title: String,
    body: String,
    url: String,
    comments: Vec<Item>,
}

fn gh(repository: &Repository, arguments: &[&str], input: &str) -> Outcome<String> {
    let mut gh = command_outside_hook("gh");
    gh.args(arguments).current_dir(&repository.root).env("GH_PROMPT_DISABLED", "1");
    repository.git.over_network(&format!("`gh {}`", arguments[..2].join(" ")), &mut gh, input)
}

fn read<T: DeserializeOwned>(repository: &Repository, arguments: &[&str]) -> Outcome<T> {
    serde_json::from_str(&gh(repository, arguments, "")?)
        .map_err(|error| Trouble::Fatal(format!("gh's answer can't be read: {error}")))
}

fn marker(key: &str) -> String {
    format!("<!-- gate pipeline {key} -->")
}

fn marked(body: &str, key: &str) -> String {
    format!("{}\n{}", marker(key), body.chars().take(LONGEST_BODY).collect::<String>())
}

pub(crate) fn fetch_issue(repository: &Repository, number_or_url: &str) -> Outcome<Issue> {
    let item: Item =
        read(repository, &["issue", "view", number_or_url, "--json", "number,title,body,url"])?;
    let text = format!("{}\n\n{}", item.title, item.body.replace("\r\n", "\n"));
    Ok(Issue::new(&item.title, &text, Some(item.url), &format!("issue-{}", item.number)))
}

pub(crate) fn comment_once(repository: &Repository, url: &str, key: &str, body: &str) -> Outcome {
    let issue: Item = read(repository, &["issue", "view", url, "--json", "comments"])?;
    if !issue.comments.iter().any(|comment| comment.body.starts_with(&marker(key))) {
        gh(repository, &["issue", "comment", url, "--body-file", "-"], &marked(body, key))?;
    }
    Ok(())
}

pub(crate) struct PullRequest<'a> {
    pub key: &'a str,
    pub branch: &'a str,
    pub base: &'a str,
    pub title: &'a str,
    pub body: &'a str,
}

/// Returns its address.
pub(crate) fn open_once(repository: &Repository, request: &PullRequest<'_>) -> Outcome<String> {
    let PullRequest { key, branch, base, title, body } = request;
    let known: Vec<Item> = read(
        repository,
        &["pr", "list", "--head", branch, "--state", "all", "--json", "url,body"],
    )?;
    if let Some(own) = known.into_iter().find(|known| known.body.starts_with(&marker(key))) {
        return Ok(own.url);
    }
    let (base, title) = (format!("--base={base}"), format!("--title={title}"));
    let said = gh(
        repository,
        &["pr", "create", "--head", branch, &base, &title, "--body-file", "-"],
        &marked(body, key),
    )?;
    Ok(said.lines().next_back().unwrap_or_default().to_owned())
}
