//! How a run stands, for people and for programs. What an agent or an issue says is quoted.

use crate::answers::{Analysis, Design, Finding, Question};
use crate::checkpoint::{Checkpoint, Event, EventKind, Folder, Pause};
use crate::prompt::section;
use crate::stage::Stage;
use gate_api::text::one_line;
use serde::Serialize;
use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Activity {
    Running,
    Interrupted,
    Paused,
    Stopped,
    Ended,
}

impl fmt::Display for Activity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Serialize)]
pub struct Status {
    pub id: String,
    pub title: String,
    pub stage: Stage,
    pub activity: Activity,
    /// How it stands, in a line.
    pub summary: String,
    /// What a person can do about it.
    pub next: Vec<String>,
    question: Option<Question>,
    stopped_in: Option<Stage>,
    reason: Option<String>,
    branch: String,
    head: String,
    /// By branch, the merge that landed there.
    merged: BTreeMap<String, String>,
    pull_request: Option<String>,
    analysis: Option<Analysis>,
    design: Option<Design>,
    acceptance_tests: Vec<String>,
    contract: Option<serde_json::Value>,
    findings: Vec<Finding>,
    history: Vec<Event>,
    /// It has the report, and the logs of each command.
    pub folder: PathBuf,
    #[serde(skip)]
    pub report: String,
}

impl Checkpoint {
    pub(crate) fn status(self, folder: &Folder, is_driven: bool) -> Status {
        let activity = match self.stage {
            stage if stage.is_final() => Activity::Ended,
            Stage::Failed | Stage::Escalated => Activity::Stopped,
            _ if self.pause.is_some() => Activity::Paused,
            _ if is_driven => Activity::Running,
            _ => Activity::Interrupted,
        };
        let next = match activity {
            Activity::Running => Vec::new(),
            Activity::Interrupted => vec![format!("`gate pipeline resume {}` goes on.", self.id)],
            _ => self.next_steps(),
        };
        Status {
            report: report(&self),
            summary: if self.is_runnable() { activity.to_string() } else { self.summary() },
            branch: self.branch(),
            contract: if self.design.is_some() { Some(self.coding_contract()) } else { None },
            merged: self
                .merged()
                .map(|(branch, commit)| (branch.clone(), commit.clone()))
                .collect(),
            question: self.pause.and_then(|pause| {
                if let Pause::Question(question) = pause { Some(question) } else { None }
            }),
            stopped_in: self.stop.as_ref().map(|stop| stop.stage),
            reason: self.stop.map(|stop| stop.reason),
            id: self.id,
            title: self.issue.title,
            stage: self.stage,
            activity,
            next,
            head: self.head,
            pull_request: self.pull_request,
            analysis: self.analysis,
            design: self.design,
            acceptance_tests: self.acceptance.tests,
            findings: self.findings,
            history: self.history,
            folder: folder.0.clone(),
        }
    }

    fn merged(&self) -> impl Iterator<Item = (&String, &String)> {
        self.landings
            .iter()
            .filter(|(_, landing)| landing.has_landed)
            .map(|(branch, landing)| (branch, &landing.commit))
    }

    fn summary(&self) -> String {
        let remote = self.settings.remote().map(|remote| format!("{remote}/")).unwrap_or_default();
        let mut parts: Vec<String> = self
            .merged()
            .map(|(branch, commit)| format!("merged into {remote}{branch} as {}", &commit[..8]))
            .collect();
        parts.extend(match (&self.pause, &self.stop, &self.pull_request) {
            (Some(Pause::Review), ..) => Some("it waits for your review".to_owned()),
            (Some(Pause::Question(question)), ..) => Some(format!("it asks: {}", question.text)),
            (_, Some(stop), _) => Some(format!("in {}, {}", stop.stage, stop.first_paragraph())),
            (.., Some(url)) => Some(format!("the pull request is {url}")),
            _ if self.stage == Stage::Completed && self.settings.production.branch.is_none() => {
                Some(format!("verified, on the branch {}", self.branch()))
            }
            _ if self.stage == Stage::Cancelled && self.head != self.base => {
                Some(format!("the branch {} is kept", self.branch()))
            }
            _ => None,
        });
        one_line(&parts.join("; "))
    }

    fn next_steps(&self) -> Vec<String> {
        let command = |verb: &str, rest: &str| format!("`gate pipeline {verb} {}{rest}`", self.id);
        let mut steps = match (&self.pause, self.stage) {
            (Some(Pause::Review), _) => vec![format!(
                "{} goes on, and {} sends it back.",
                command("approve", ""),
                command("reject", " --note TEXT")
            )],
            (Some(Pause::Question(_)), _) => {
                vec![format!("{} goes on.", command("answer", " TEXT"))]
            }
            (_, Stage::Failed) => {
                vec![format!("Mend the cause, and run {}.", command("resume", ""))]
            }
            (_, Stage::Escalated) => vec![format!(
                "{} goes on with a fresh budget, and takes --note for the agent. You may commit to {} first.",
                command("resume", ""),
                self.branch()
            )],
            _ => return Vec::new(),
        };
        if self.is_held_by_review() {
            steps.push(format!("{} overrules the review.", command("approve", "")));
        }
        if self.can_be_redesigned() {
            let reject = command("reject", " --note TEXT");
            steps.push(format!(
                "If the acceptance tests are wrong, {reject} has them written again."
            ));
        }
        if self.stage == Stage::DesignReview {
            steps.insert(
                0,
                format!(
                    "`git diff {}...{}` shows the acceptance tests.",
                    &self.base[..8],
                    self.branch()
                ),
            );
        }
        steps
    }

    /// It is escalated, and all that stands against its verified work is a reviewer's word.
    pub(crate) fn is_held_by_review(&self) -> bool {
        let is_reviewed = self.reviews >= self.settings.reviewers().len();
        self.stop.as_ref().is_some_and(|stop| stop.stage == Stage::CodeReview) && is_reviewed
    }

    /// It is escalated after its design, and no branch has its tests yet.
    pub(crate) fn can_be_redesigned(&self) -> bool {
        self.stop.as_ref().is_some_and(|stop| stop.stage > Stage::DesignReview)
            && self.merged().next().is_none()
    }

    fn evidence(&self) -> String {
        let findings: Vec<String> = self.findings.iter().map(Finding::to_string).collect();
        let verified = self
            .verified
            .as_ref()
            .map(|it| format!("{}\ncommit {}, on {}", it.verdict, it.commit, self.base));
        section("The design", &self.design_in_words())
            + &section("The gate's verdict", &verified.unwrap_or_default())
            + &section("The review", &findings.join("\n"))
    }

    pub(crate) fn pull_request_body(&self) -> String {
        let issue = self.issue.url.as_ref().map_or_else(
            || section("The issue", &self.issue.text.chars().take(10_000).collect::<String>()),
            |url| format!("Closes {url}\n"),
        );
        issue + &self.evidence()
    }
}

/// As Markdown.
pub(crate) fn report(run: &Checkpoint) -> String {
    let mut text = format!("# `{}`: {}\n", run.id, run.stage);
    text += &section("The issue", &run.issue.text);
    text += &section("The analysis", &run.analysis_in_words());
    text += &run.evidence();
    let history = run.history.iter().map(|it| {
        format!(
            "{} {:<17} {}",
            &it.time[..19],
            it.stage.to_string(),
            if it.kind == EventKind::Stage { String::new() } else { one_line(&it.message) }
        )
    });
    text += &section("History", &history.collect::<Vec<_>>().join("\n"));
    text.extend(
        run.stop
            .iter()
            .map(|stop| section(&format!("Why it stopped in {}", stop.stage), &stop.reason)),
    );
    if let Some(Pause::Question(question)) = &run.pause {
        text += &section("The question", &format!("{}: {}", question.kind, question.text));
    }
    let steps: String = run.next_steps().iter().map(|step| format!("- {step}\n")).collect();
    if steps.is_empty() { text } else { format!("{text}\n## What to do next\n\n{steps}") }
}
