use super::*;
use crate::state::Move;
use crate::{TaskSpecParts, Workspace};
use gate_checks::{Attempt, ExecutorSetup, Host, Observer};
use gate_snapshot::{Tree, TreeStore};

struct Silent;
impl Observer for Silent {}

#[test]
fn a_newer_format_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    Store::open(folder.path(), |_| {})
        .unwrap()
        .load([(key::VERSION.to_owned(), (FORMAT_VERSION + 1).into())])
        .unwrap();
    assert!(
        Store::open(folder.path(), |_| {})
            .is_err_and(|error| error.to_string().ends_with("Upgrade gate"))
    );
}

#[test]
fn verified_takes_the_proof_of_that_very_attempt() {
    let folder = tempfile::tempdir().unwrap();
    let workspace = folder.path().join("workspace");
    std::fs::create_dir(&workspace).unwrap();
    let trees =
        TreeStore::open(&folder.path().join("trees"), gate_languages::all().known_files()).unwrap();
    let (baseline, dependencies) = trees.freeze(&workspace).unwrap();
    std::fs::write(workspace.join("a.txt"), "text").unwrap();
    let snapshot =
        trees.snapshot(&workspace, baseline.clone(), &folder.path().join("snapshot")).unwrap();
    let contract =
        gate_languages::all().parse_contract("contract", "artifacts.paths = ['a.txt']").unwrap();
    let parts = TaskSpecParts {
        contract,
        workspace: Workspace::Local {
            path: workspace,
            dependencies,
            has_committed_baseline: false,
        },
        baseline,
        hidden_tests: None,
        cache: trees.cache(),
        host: Host::current(gate_languages::all().reserved_variables()),
        folder: folder.path().into(),
    };
    let task_spec = parts.assemble();
    let proof = |task_id, number| {
        let sandbox = || gate_sandbox::Sandbox::probe(folder.path(), &Default::default());
        let executor_setup = ExecutorSetup {
            sandbox: &sandbox,
            isolation: Default::default(),
            cancel: Default::default(),
            private: Vec::new(),
            observer: &Silent,
        };
        let attempt =
            Attempt { task_id, number, must_change: true, previous_tests: None, reuses_from: None };
        gate_checks::verify(&attempt, &task_spec, gate_languages::all(), &snapshot, &executor_setup)
            .proof
            .unwrap()
    };

    let store = Store::open(&folder.path().join("store"), |_| {}).unwrap();
    let id: TaskId = "one".parse().unwrap();
    let details = TaskDetails {
        attempt: 1,
        contract_digest: task_spec.contract.digest(),
        tree_digest: snapshot.manifest().digest().to_string(),
        ..TaskDetails::default()
    };
    store.create(&id, details, &task_spec.contract, |task| task.make(Move::Start)).unwrap();
    assert!(matches!(
        store.update(&id, |task| task.verify(proof("one", 1))),
        Err(EngineError::IllegalMove { .. })
    ));
    store
        .update(&id, |task| task.make(Move::Submit).and_then(|()| task.make(Move::BeginRun)))
        .unwrap();

    assert!(store.update(&id, |task| task.make(Move::Pass)).is_err());
    assert!(store.update(&id, |task| task.verify(proof("other", 1))).is_err());
    assert!(store.update(&id, |task| task.verify(proof("one", 2))).is_err());
    for tamper in [
        |details: &mut TaskDetails| details.tree_digest.push('0'),
        |details: &mut TaskDetails| details.contract_digest.push('0'),
    ] {
        let result = store.update(&id, |task| {
            tamper(task.details());
            task.verify(proof("one", 1))
        });
        assert!(result.is_err());
    }
    assert_eq!(store.task(&id).unwrap().state(), State::Verifying);
    assert_eq!(
        store.update(&id, |task| task.verify(proof("one", 1))).unwrap().state(),
        State::Verified
    );
}
