//! Groups verdicts that differ only in their particulars.

use gate_api::v1;
use gate_checks::{Code, Severity, Verdict};
use gate_engine::TaskId;
use regex::Regex;
use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::SystemTime;

const LONGEST_MESSAGE: usize = 200;

/// What stands for each kind of particular, in the order in which they are replaced.
static PARTICULARS: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    let rules = [
        // An apostrophe inside a word opens no quotation.
        (r#"`[^`]*`|"[^"]*"|(?-u:\B)'[^']*'"#, "\"…\""),
        (r"[^\s:(]+::\S*[^\s:,)]", "TEST"),
        (
            r"[^\s(=]*/[^\s:,)]+|(?-u:\b)[\w-]+\.(?:py|[cm]?[jt]sx?|rs|go|java|json|toml|ya?ml|txt|md|sh|cfg|ini)(?-u:\b)",
            "PATH",
        ),
        (r" \(and [0-9]+ more\)", ""),
        (r"-?(?-u:\b)(?:0x[0-9a-fA-F]+|[0-9a-f]{8,}|[0-9]+(?:\.[0-9]+)?(?:ms|s)?)(?-u:\b)", "N"),
        (r"\s+", " "),
    ];
    rules
        .into_iter()
        .map(|(pattern, name)| (Regex::new(pattern).expect("the pattern is valid"), name))
        .collect()
});

fn normalise(message: &str) -> String {
    let general = PARTICULARS
        .iter()
        .fold(message.to_owned(), |text, (rule, name)| rule.replace_all(&text, *name).into_owned());
    general.trim().chars().take(LONGEST_MESSAGE).collect()
}

struct Group {
    cluster: v1::Cluster,
    latest: SystemTime,
    last_task: Option<TaskId>,
}

#[derive(Default)]
pub(super) struct Clusters(BTreeMap<(Code, String), Group>);

impl Clusters {
    /// A task's verdicts must come one after the other.
    pub fn add(&mut self, task: &TaskId, time: SystemTime, verdict: &Verdict) {
        let Some(code) = verdict.code else { return };
        // The reason of a failed test only names it, while its finding says how it failed.
        let finding = verdict.findings.iter().find(|finding| finding.severity == Severity::Error);
        let message = finding.map_or(&verdict.reason, |finding| &finding.message);
        let tests = verdict.tests.iter().flat_map(|tests| &tests.failing);
        let named =
            tests.filter_map(|test| message.strip_prefix(test)).min_by_key(|rest| rest.len());
        let general =
            normalise(&named.map_or_else(|| message.clone(), |rest| format!("TEST{rest}")));
        let new = || Group { cluster: Default::default(), latest: time, last_task: None };
        let Group { cluster, latest, last_task } =
            self.0.entry((code, general)).or_insert_with(new);
        cluster.count += 1;
        cluster.tasks += u64::from(last_task.replace(task.clone()).as_ref() != Some(task));
        if time >= *latest {
            (*latest, cluster.example, cluster.example_task_id) =
                (time, message.clone(), task.to_string());
        }
    }

    pub fn finish(self) -> impl Iterator<Item = v1::Cluster> {
        self.0.into_iter().map(|((code, message), group)| v1::Cluster {
            code: code.to_string(),
            message,
            ..group.cluster
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn particulars_go_and_the_kind_of_failure_stays() {
        for (message, general) in [
            ("tests/test_a.py::test_b[1-x]: assert -5 == 6.5", "TEST: assert N == N"),
            ("F821 Undefined name `total`", "F821 Undefined name \"…\""),
            (
                "src/a.py doesn't exist, and isn't in notes.txt (and 3 more)",
                "PATH doesn't exist, and isn't in PATH",
            ),
            ("KeyError: 'user' at 0x7f3a after 30s", "KeyError: \"…\" at N after N"),
            ("no\n  port in L4", "no port in L4"),
        ] {
            assert_eq!(super::normalise(message), general);
        }
    }
}
