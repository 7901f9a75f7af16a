//! Holds the signs in a failure against what the machine has, and what the sandbox shows of that.

use super::mentions;
use super::mentions::{Mentions, Sources};
use super::shortfall::{Certainty, Missing};
use super::signs::{Sign, signs_in};
use crate::test_layer::scope::TestScope;
use gate_ecosystem::Project;
use gate_ecosystem::{Scope, SignKind, identifiers};
use gate_exec::Executor;
use gate_sandbox::SYSTEM_FOLDERS;
use gate_snapshot::{Baseline, Entry, RelPath, Tree};
use gate_verdict::report::{Address, Case, Failure, Frame, Outcome, Skip};
use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

/// Those of databases, caches and brokers, which a project's tests hardly serve themselves.
const SERVICE_PORTS: &[u16] =
    &[1433, 1521, 2379, 3306, 4222, 5432, 5672, 6379, 9042, 9092, 9200, 11211, 27017];
const ABOUT_A_VARIABLE: &[&str] = &["environment variable", "env var", "notpresent"];
/// The state of a socket that listens, in the kernel's tables.
const LISTENING: &str = "0A";

type Found = (Missing, Certainty);

pub(crate) struct Diagnosis<'a> {
    pub(super) executor: &'a Executor<'a>,
    pub(super) scope: &'a TestScope<'a>,
    sources: Sources<'a>,
    listening_ports: OnceCell<BTreeSet<u16>>,
    /// Hundreds of tests may fail in the same words.
    by_text: RefCell<HashMap<(String, String), Option<Found>>>,
}

impl<'a> Diagnosis<'a> {
    pub fn new(executor: &'a Executor<'a>, scope: &'a TestScope<'a>) -> Self {
        let sources = Sources::new(scope.languages, &*executor.task_spec.baseline);
        Self {
            executor,
            scope,
            sources,
            listening_ports: OnceCell::new(),
            by_text: RefCell::default(),
        }
    }

    pub(super) fn baseline(&self) -> &Baseline {
        &self.executor.task_spec.baseline
    }

    /// What `case` failed or was skipped for want of, if anything.
    pub fn of(&self, case: &Case) -> Option<Found> {
        match &case.outcome {
            Outcome::Failed(failure) => {
                let text = format!("{}\n{}", failure.message, failure.context);
                let key = (case.test.file.clone(), format!("{text}{:?}", failure.connections));
                self.by_text
                    .borrow_mut()
                    .entry(key)
                    .or_insert_with(|| self.of_failure(case, failure, &text))
                    .clone()
            }
            // A test that is skipped by hand too is no worse off here.
            Outcome::Skipped(skip) => {
                let key = (case.test.file.clone(), format!("{skip:?}"));
                let of_skip = || Some((self.of_skip(case, skip)?, Certainty::Withheld));
                self.by_text.borrow_mut().entry(key).or_insert_with(of_skip).clone()
            }
            Outcome::Passed | Outcome::Xpassed => None,
        }
    }

    fn of_failure(&self, case: &Case, failure: &Failure, text: &str) -> Option<Found> {
        let mut found = Vec::new();
        let signs = signs_in(self.scope.languages, text);
        let is_refused = signs.iter().any(|sign| matches!(sign, Sign::Connection(_)));
        found.extend(
            failure.connections.iter().filter_map(|address| self.attempted(address, is_refused)),
        );
        found.extend(signs.iter().filter_map(|sign| match sign {
            Sign::Connection(Some(address)) => Some(self.server(address)),
            Sign::Connection(None) => Some((Missing::Server(None), Certainty::Possible)),
            Sign::Other(SignKind::Program, name) => self.program(name),
            Sign::Other(SignKind::File, path) => self.file(path),
            Sign::Other(SignKind::Module(locate), name) => {
                let importer = failure.frames.last().map_or(case.test.path(), Frame::path);
                self.module(locate(Project::of(self.executor), name, &importer)?, case)
            }
        }));
        found.extend(self.variable(case, failure, text));
        // Code that finds a variable unset, or hides that a server is out of reach, can fail in any way.
        let unmet = self.withheld_among(&self.sources.around(&case.test).mentions);
        found.extend(unmet.map(|missing| (missing, Certainty::Possible)));
        found.extend(self.broken_link(text));
        let quoted_paths =
            failure.message.split(['\'', '"']).filter(|part| part.matches('/').count() > 1);
        let out_of_sight = quoted_paths.filter(|path| self.is_out_of_sight(Path::new(path)));
        found
            .extend(out_of_sight.map(|path| (Missing::File(path.to_owned()), Certainty::Possible)));
        found.into_iter().rev().max_by_key(|(_, certainty)| *certainty)
    }

    fn of_skip(&self, case: &Case, skip: &Skip) -> Option<Missing> {
        let mut deciding = self.sources.deciding(&case.test, skip);
        deciding.variables.extend(identifiers(&skip.reason).map(str::to_owned));
        let named =
            signs_in(self.scope.languages, &skip.reason).into_iter().filter_map(
                |sign| match sign {
                    Sign::Connection(address) => address,
                    _ => None,
                },
            );
        let tried = skip.connections.iter().cloned().chain(named).filter(Address::is_local);
        deciding.ports.extend(tried.filter_map(|address| address.port));
        let mut words = skip.reason.split([' ', '\'', '"', ':', ',']);
        let file = words.find(|word| self.is_out_of_sight(Path::new(word)));
        self.withheld_among(&deciding).or(file.map(|path| Missing::File(path.to_owned())))
    }

    /// A variable or a server that the dispatcher has, and the sandbox keeps back.
    fn withheld_among(&self, mentions: &Mentions) -> Option<Missing> {
        if let Some(name) =
            self.withheld_variables().find(|name| mentions.variables.contains(*name))
        {
            return Some(Missing::Variable(name.to_owned()));
        }
        let servers = mentions
            .ports
            .iter()
            .map(|port| Address { host: "localhost".to_owned(), port: Some(*port) });
        let (missing, _) = servers
            .map(|it| self.server(&it))
            .find(|(_, certainty)| *certainty == Certainty::Withheld)?;
        Some(missing)
    }

    /// What the file of a hidden test asks for in vain. Its run is not asked, since the work could speak through that.
    pub fn withheld_from(&self, hidden: &dyn Tree, file: &RelPath) -> Option<Missing> {
        self.withheld_among(&Mentions::in_file(self.scope.languages, hidden, file))
    }

    /// A link to a file outside the workspace, such as a worktree's `.env`, leads nowhere in the sandbox.
    fn broken_link(&self, text: &str) -> Option<Found> {
        let baseline = self.baseline();
        for (path, entry) in
            baseline.manifest().entries().iter().chain(baseline.ignored().entries())
        {
            let Entry::Link { target } = entry else { continue };
            let is_used = path.name().starts_with(".env") || text.contains(&*path.name());
            let target =
                self.executor.task_spec.checkout().join(path).with_file_name("").join(target);
            if is_used && self.is_out_of_sight(&target) {
                return Some((
                    Missing::File(target.canonicalize().ok()?.display().to_string()),
                    Certainty::Possible,
                ));
            }
        }
        None
    }

    fn has_network(&self) -> bool {
        self.executor.task_spec.contract.sandbox.network
            || !self.executor.capabilities().has_private_network
    }

    /// The code may have hidden why a connection failed, but without the network any that leaves the sandbox has.
    fn attempted(&self, address: &Address, is_refused: bool) -> Option<Found> {
        let (missing, certainty) = self.server(address);
        if is_refused {
            return Some((missing, certainty));
        }
        let is_in_vain = !self.has_network() && certainty >= Certainty::Certain;
        is_in_vain.then_some((missing, Certainty::Possible))
    }

    fn server(&self, address: &Address) -> Found {
        let is_served =
            |port: u16| self.listening_ports.get_or_init(listening_ports).contains(&port);
        let certainty = match address.port {
            _ if !address.is_local() => Certainty::Certain,
            Some(port) if !self.has_network() && is_served(port) => Certainty::Withheld,
            Some(port) if SERVICE_PORTS.contains(&port) => Certainty::Certain,
            _ => Certainty::Possible,
        };
        (Missing::Server(Some(address.clone())), certainty)
    }

    fn program(&self, name: &str) -> Option<Found> {
        if name.contains('/') {
            return self.file(name);
        }
        self.executor
            .tools()
            .find(name)
            .is_none()
            .then(|| (Missing::Program(name.to_owned()), Certainty::Certain))
    }

    fn file(&self, printed: &str) -> Option<Found> {
        let path = Path::new(printed);
        if printed.is_empty()
            || printed.starts_with("lib") && printed.contains(".so") && !printed.contains('/')
        {
            return Some((Missing::File(printed.to_owned()), Certainty::Possible));
        }
        if let Some(inside) = self.executor.relative(printed) {
            return self.build_output(&[inside.to_string()]);
        }
        let path = self.executor.task_spec.workspace.join(path);
        let missing = if path.metadata().is_ok_and(|found| found.file_type().is_socket()) {
            Missing::Socket(printed.to_owned())
        } else {
            Missing::File(printed.to_owned())
        };
        if self.is_out_of_sight(&path) {
            return Some((missing, Certainty::Withheld));
        }
        // Tests make their own files there.
        (!path.starts_with("/tmp")).then_some((missing, Certainty::Possible))
    }

    /// Whether the machine has `path`, and commands can't see it.
    fn is_out_of_sight(&self, path: &Path) -> bool {
        let task_spec = self.executor.task_spec;
        let Some(real) = path.canonicalize().ok().filter(|_| path.is_absolute()) else {
            return false;
        };
        let system = SYSTEM_FOLDERS.iter().chain(&["/dev", "/proc"]).map(Path::new);
        let named = self
            .executor
            .tools()
            .shown()
            .iter()
            .chain(&task_spec.contract.sandbox.read)
            .chain([&task_spec.workspace]);
        !system
            .chain(named.map(|path| path.as_path()))
            .any(|shown| real.starts_with(shown) || shown.starts_with(&real))
    }

    /// A path of the workspace is the environment's only if git ignores it. Any other is the work's to deliver.
    pub(super) fn build_output(&self, spellings: &[String]) -> Option<Found> {
        let (baseline, checkout) = (self.baseline(), self.executor.task_spec.checkout());
        let paths = spellings.iter().filter_map(RelPath::new).filter(|path| !path.is_root());
        let is_absent = |path: &RelPath| {
            let is_outdated =
                || self.executor.old_build().iter().any(|output| path.is_within(&output.path));
            !baseline.manifest().contains(path)
                && (!baseline.ignored().contains(path) || is_outdated())
        };
        let ignored: Vec<RelPath> =
            paths.filter(|path| is_absent(path) && baseline.would_ignore(path)).collect();
        // What the agent has made there since is no more than a file that it failed to deliver.
        let is_new = |path: &RelPath| {
            self.executor.snapshot.is_some_and(|snapshot| snapshot.left_out().contains(path))
        };
        match ignored.iter().find(|path| checkout.join(path).exists() && !is_new(path)) {
            Some(path) => Some((Missing::Build(path.to_string()), Certainty::Withheld)),
            None => Some((Missing::Build(ignored.first()?.to_string()), Certainty::Possible)),
        }
    }

    fn is_provided(&self, name: &str) -> bool {
        self.executor.task_spec.contract.sandbox.env.contains_key(name)
            || self.scope.script.variables.contains_key(name)
    }

    fn withheld_variables(&self) -> impl Iterator<Item = &str> {
        let names = self.executor.task_spec.host.withheld_variables();
        names.filter(|name| {
            !mentions::is_ambient(self.scope.languages, name) && !self.is_provided(name)
        })
    }

    fn variable(&self, case: &Case, failure: &Failure, text: &str) -> Option<Found> {
        let found = |name: &str, certainty| Some((Missing::Variable(name.to_owned()), certainty));
        let around = self.sources.around(&case.test);
        let read = &around.mentions.variables;
        let named: BTreeSet<&str> = identifiers(text).collect();
        // A library may name one that it lacks. With a value, that is only advice, as on how to get more output.
        let is_telling = |name: &str| {
            read.contains(name) || name.contains('_') && !text.contains(&format!("{name}="))
        };
        // Libraries of settings name a variable in lower case, as the field that is required.
        let is_a_field = |name: &str| {
            text.contains("required") && name.contains('_') && named.contains(&*name.to_lowercase())
        };
        if let Some(name) = self
            .withheld_variables()
            .find(|name| named.contains(name) && is_telling(name) || is_a_field(name))
        {
            return found(name, Certainty::Withheld);
        }
        if let Some(name) = failure.unset_variable.as_ref().filter(|name| !self.is_provided(name)) {
            let is_read_by_tests =
                failure.frames.last().is_some_and(|frame| !self.scope.is_source(&frame.path()));
            return found(
                name,
                if is_read_by_tests { Certainty::Certain } else { Certainty::Possible },
            );
        }
        let is_about_one = ABOUT_A_VARIABLE.iter().any(|words| text.to_lowercase().contains(words));
        let passed = &self.executor.task_spec.contract.sandbox.pass_env;
        let unset: Vec<&String> =
            read.iter().filter(|name| !self.is_provided(name) && !passed.contains(name)).collect();
        let name = unset
            .iter()
            .find(|name| named.contains(name.as_str()))
            .or(unset.first().filter(|_| is_about_one))?;
        found(name, Certainty::Possible)
    }
}

/// From the kernel's tables, so that no server is disturbed.
fn listening_ports() -> BTreeSet<u16> {
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"]
        .map(|table| fs::read_to_string(table).unwrap_or_default());
    let port = |row: &str| {
        let fields: Vec<&str> = row.split_whitespace().collect();
        u16::from_str_radix(fields.get(1)?.rsplit(':').next()?, 16)
            .ok()
            .filter(|_| fields.get(3) == Some(&LISTENING))
    };
    tables.iter().flat_map(|table| table.lines()).filter_map(port).collect()
}
