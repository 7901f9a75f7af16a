//! Reads what cargo, the gate's runner script and libtest print into a report.

use cargo_metadata::diagnostic::DiagnosticLevel;
use cargo_metadata::{Artifact, CompilerMessage, Message};
use gate_ecosystem::Request;
use gate_sandbox::Finished;
use gate_snapshot::RelPath;
use gate_verdict::report::{Case, Failure, Frame, Outcome, Report, Skip, Test};
use gate_verdict::{Ending, FailureKind, wording};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

/// One test program, while its events are read.
#[derive(Default)]
struct Program {
    /// The root of its crate. `None` for rustdoc's.
    root: Option<RelPath>,
    running: BTreeSet<String>,
    announced: Option<u64>,
    results: u64,
    passed: u64,
    has_closed: bool,
    is_custom: bool,
}

/// Also returns a log for people, and the integration tests that don't compile if nothing else is wrong.
pub(super) fn read(request: &Request<'_>, finished: &Finished) -> (Report, String, Vec<RelPath>) {
    let Some(stream) = &finished.report else {
        return (Report::too_large(), String::new(), Vec::new());
    };
    let mut reader = Reader {
        request,
        report: Report::default(),
        log: String::new(),
        roots: BTreeMap::new(),
        broken: BTreeMap::new(),
        program: Program::default(),
        is_cut_short: false,
        has_filtered: false,
        flaw: None,
    };
    let mut is_built = None;
    for line in String::from_utf8_lossy(stream).lines() {
        // A test's child process may have left a line unfinished.
        let start = line.rfind("{ \"type\": ").filter(|_| !line.starts_with('{')).unwrap_or(0);
        match serde_json::from_str::<Value>(&line[start..]) {
            Ok(event) if is_built.is_none() && event["reason"].is_string() => {
                match serde_json::from_value(event) {
                    Ok(Message::BuildFinished(build)) => is_built = Some(build.success),
                    Ok(Message::CompilerArtifact(artifact)) => reader.add_program(&artifact),
                    Ok(Message::CompilerMessage(message)) => reader.add_error(&message),
                    Ok(_) => {}
                    Err(_) => reader.log += &format!("{line}\n"),
                }
            }
            Ok(event) if event["type"].is_string() => reader.test_event(&event),
            _ if line.is_empty() => {}
            _ => reader.log += &format!("{line}\n"),
        }
    }
    reader.close_program();
    let Reader { mut report, log, roots, broken, is_cut_short, has_filtered, flaw, .. } = reader;
    let mut is_refused = false;
    // A filter leaves tests out by their names, and which those are is not told.
    let searched =
        roots.values().filter(|_| !has_filtered).map(|root| searched_for(request, root, &roots));
    report.searched = Some(searched.map(Test::whole_file).collect());
    let is_unbuilt = |path: &&RelPath| {
        path.is_below_any(&["bin"]) && !roots.values().any(|root| root.parent() == path.parent())
    };
    report.left_out =
        request.scope.files_with_tests().filter(is_unbuilt).map(Test::whole_file).collect();
    if is_built != Some(true)
        && broken.is_empty()
        && matches!(finished.end, gate_sandbox::End::Exited(1..128))
    {
        let output = finished.output.text();
        let complaint = output.find("error").map_or(&*output, |start| &output[start..]).to_owned();
        let kind = if complaint.contains("offline") {
            FailureKind::MissingModule
        } else {
            FailureKind::DoesNotCompile
        };
        is_refused = is_built.is_none() && kind == FailureKind::DoesNotCompile;
        report.cases.push(Case::whole_file(
            request.scope.folder().child("Cargo.toml"),
            Outcome::Failed(Failure::new(kind, complaint, Vec::new())),
        ));
    }
    report.ending = Ending::of(is_built == Some(true) && !is_cut_short, is_refused, flaw);
    let only_tests = broken.values().all(|(is_test, _)| *is_test);
    let retry = broken.keys().filter(|_| only_tests).cloned().collect();
    report.cases.extend(
        broken
            .into_iter()
            .map(|(root, (_, failure))| Case::whole_file(root, Outcome::Failed(failure))),
    );
    (report, log, retry)
}

/// The compiler names files from the top of cargo's workspace, which may be above the suite's folder.
fn source_file(request: &Request<'_>, printed: &str) -> Option<RelPath> {
    let nearest = request.project.relative(printed);
    let above = request.scope.folder().folders().filter_map(|folder| folder.resolve(printed));
    nearest.clone().into_iter().chain(above).find(|file| request.has_file(file)).or(nearest)
}

/// The folder of a crate's modules, unless it is shared with a crate that cargo was not asked to test.
fn searched_for(
    request: &Request<'_>,
    root: &RelPath,
    built: &BTreeMap<String, RelPath>,
) -> RelPath {
    let Some(folder) = root.parent().filter(|_| root.is_below_any(&["src"])) else {
        return root.clone();
    };
    let is_left_out =
        |other: &RelPath| request.has_file(other) && !built.values().any(|root| root == other);
    if ["lib.rs", "main.rs"].iter().any(|name| is_left_out(&folder.child(name))) {
        root.clone()
    } else {
        folder
    }
}

struct Reader<'a> {
    request: &'a Request<'a>,
    report: Report,
    log: String,
    /// The root of each test program's crate, by the program's file name.
    roots: BTreeMap<String, RelPath>,
    /// The first error of each crate root, and whether that is an integration test.
    broken: BTreeMap<RelPath, (bool, Failure)>,
    program: Program,
    is_cut_short: bool,
    has_filtered: bool,
    flaw: Option<String>,
}

impl Reader<'_> {
    fn add_program(&mut self, artifact: &Artifact) {
        if artifact.profile.test
            && let Some(name) = artifact.executable.as_ref().and_then(|path| path.file_name())
            && let Some(root) = self.request.project.relative(artifact.target.src_path.as_str())
        {
            self.roots.insert(name.to_owned(), root);
        }
    }

    fn add_error(&mut self, CompilerMessage { target, message, .. }: &CompilerMessage) {
        if message.level != DiagnosticLevel::Error {
            return;
        }
        let project = self.request.project;
        let rendered = message.rendered.as_deref().unwrap_or_default();
        self.log += rendered;
        let mut frames = Vec::new();
        for span in message.spans.iter().filter(|span| span.is_primary) {
            if let Some(file) = source_file(self.request, &span.file_name) {
                frames.push(Frame { file: file.to_string(), line: Some(span.line_start as u32) });
            }
        }
        let failure = Failure::new(FailureKind::DoesNotCompile, rendered, frames);
        let root = project
            .relative(target.src_path.as_str())
            .unwrap_or_else(|| self.request.scope.folder().child("Cargo.toml"));
        self.broken.entry(root).or_insert((target.is_test(), failure));
    }

    fn test_event(&mut self, event: &Value) {
        let name = event["name"].as_str().unwrap_or_default();
        match (
            event["type"].as_str().unwrap_or_default(),
            event["event"].as_str().unwrap_or_default(),
        ) {
            ("gate", "start") => {
                self.close_program();
                self.program.root = self.roots.get(name).cloned();
            }
            ("gate", "custom") => self.program.is_custom = true,
            ("gate", "end") => {
                let Program { is_custom, has_closed, passed, .. } = self.program;
                if is_custom {
                    let message = format!("its own harness exited with {}", event["status"]);
                    let failure = Failure::new(FailureKind::other("Error"), message, Vec::new());
                    self.add_case(
                        "main",
                        if event["status"] == 0 {
                            Outcome::Passed
                        } else {
                            Outcome::Failed(failure)
                        },
                    );
                } else if has_closed
                    && event["passed"].as_u64().is_some_and(|accounted| accounted != passed)
                {
                    self.flaw = Some(Report::FORGED.to_owned());
                }
                self.is_cut_short |= !is_custom && !has_closed;
                self.close_program();
            }
            _ if self.program.is_custom => {}
            ("suite", "started" | "discovery") => {
                // Rustdoc's suites follow one another with no mark between them.
                if self.program.root.is_none() {
                    self.close_program();
                }
                self.program.announced = event["test_count"].as_u64();
            }
            ("suite", _) => {
                self.program.has_closed = true;
                self.has_filtered |= event["filtered_out"].as_u64().is_some_and(|count| count > 0);
            }
            ("test", "discovered") if self.request.only_list => self.add_case(
                name,
                if event["ignore"] == true {
                    Outcome::Skipped(Skip::default())
                } else {
                    Outcome::Passed
                },
            ),
            ("test", "started") => drop(self.program.running.insert(name.to_owned())),
            ("test", word @ ("ok" | "failed" | "ignored")) => {
                let said = [&event["stdout"], &event["message"]]
                    .into_iter()
                    .filter_map(Value::as_str)
                    .collect::<Vec<_>>()
                    .join("\n");
                self.log += &format!("test {name} ... {word}\n{said}");
                self.program.running.remove(name);
                self.program.results += 1;
                self.program.passed += u64::from(word == "ok");
                let outcome = match word {
                    "ok" => Outcome::Passed,
                    "failed" => Outcome::Failed(self.failure(&said)),
                    _ => Outcome::Skipped(Skip { reason: said, ..Skip::default() }),
                };
                self.add_case(name, outcome);
            }
            _ => {}
        }
    }

    fn close_program(&mut self) {
        let running: Vec<Test> = self.program.running.iter().map(|name| self.test(name)).collect();
        let program = std::mem::take(&mut self.program);
        self.is_cut_short |=
            program.announced.is_some_and(|count| !program.has_closed || program.results < count)
                || !running.is_empty();
        self.report.running.extend(running);
    }

    fn add_case(&mut self, name: &str, outcome: Outcome) {
        let test = self.test(name);
        // The path within the crate stays in the id, since that is what cargo prints and `must_pass` may give.
        let id =
            if test.is_example() { test.to_string() } else { format!("{}::{name}", test.file) };
        self.report.cases.push(Case { test, id, outcome });
    }

    /// Finds the file that holds a test by following its modules from the crate's root.
    fn test(&self, name: &str) -> Test {
        if let Some((file, rest)) =
            name.split_once(" - ").filter(|(_, rest)| rest.contains("(line "))
        {
            let item = rest.split("(line ").next().unwrap_or_default().trim();
            return Test {
                file: source_file(self.request, file).unwrap_or_default().to_string(),
                name: format!("{item}{}", Test::EXAMPLE),
            };
        }
        let mut file = self.program.root.clone().unwrap_or_default();
        let (mut folder, mut rest) = (file.parent().unwrap_or_default(), name);
        while let Some((module, inner)) = rest.split_once("::") {
            let candidates =
                [folder.child(format!("{module}.rs")), folder.child(module).child("mod.rs")];
            let Some(found) =
                candidates.into_iter().find(|path| *path != file && self.request.has_file(path))
            else {
                break;
            };
            (file, folder, rest) = (found, folder.child(module), inner);
        }
        Test { file: file.to_string(), name: rest.to_owned() }
    }

    fn failure(&self, said: &str) -> Failure {
        let (place, message) = said
            .rsplit_once("panicked at ")
            .and_then(|(_, rest)| rest.split_once('\n'))
            .unwrap_or(("", said));
        let message =
            message.split("note: run with `RUST_BACKTRACE").next().unwrap_or_default().trim();
        let message = message.replacen("\n  left: ", " with left ", 1).replacen(
            "\n right: ",
            " and right ",
            1,
        );
        let frame = place.split_once(':').and_then(|(file, rest)| {
            let file =
                source_file(self.request, file).filter(|file| self.request.has_file(file))?;
            Some(Frame { file: file.to_string(), line: rest.split(':').next()?.parse().ok() })
        });
        let failure =
            Failure::new(FailureKind::other("panic"), message, frame.into_iter().collect());
        Failure { context: wording::clip(said, 4000), ..failure }
    }
}
