use super::*;

/// Verified work, committed on a branch, with `attestation.json` and `gate.pub` beside it. The runner has stopped.
fn attested() -> World {
    let mut site = Site::new("");
    let project = site.world.python_project("calc");
    project.write(".gitattributes", "*.bat text eol=crlf\n").write("run.bat", "a\r\nb\r\n");
    project
        .write(".gitignore", "*.log\n")
        .write("run.sh", "true\n")
        .shell("chmod +x run.sh; ln -s calc.py link");
    project.commit().shell("git branch -M main; git switch -qc work; mkdir empty; touch local.log");
    site.dispatch("calc");
    project.write("calc.py", WRONG);
    site.gate("submit calc").exits(1);
    site.gate("attest get calc").exits(2).says("it is rejected");
    project.write("calc.py", RIGHT).shell("python -m pytest -q");
    site.gate("submit calc").exits(0);
    project.shell("git commit -qam work");
    project.write("../attestation.json", &site.gate("attest get calc").exits(0).stdout);
    project.write("../gate.pub", &site.gate("attest key").exits(0).stdout);
    site.world.stop_runner(rustix::process::Signal::TERM);
    site.world
}

#[test]
fn a_fresh_clone_passes_and_any_other_tree_key_or_standard_fails() {
    let world = attested();
    let (top, clone) = (Project(world.path("")), Project(world.path("clone")));
    top.shell("git clone -q calc clone; openssl genpkey -algorithm ed25519 | openssl pkey -pubout > other.pub");
    top.write("loose.toml", NOTES_CONTRACT)
        .write("windows.pub", &format!("\u{feff}{}", world.read("gate.pub").replace('\n', "\r\n")));
    let verify = |options: &str| world.gate(&format!("attest verify --workspace clone {options}"));
    let usual = "attestation.json --key gate.pub";
    verify(&format!("{usual} --contract clone/gate.toml --base origin/main"))
        .exits(0)
        .says("isolation  namespace");
    verify("attestation.json --key windows.pub").exits(0);
    verify("attestation.json --key other.pub").exits(1).says("no valid signature");
    verify(&format!("{usual} --contract loose.toml")).exits(1).says("another contract");
    verify(&format!("{usual} --base HEAD")).exits(1).says("another baseline");

    for change in [
        "sed -i s/2/3/ calc.py",
        "touch new.py",
        "rm tests/test_calc.py",
        "chmod -x run.sh",
        "ln -sf run.sh link",
        "touch hidden.log; git add -f hidden.log",
        "mkdir __pycache__; touch __pycache__/calc.pyc; git add -f __pycache__",
    ] {
        clone.shell(change);
        verify(usual).exits(1).says("not valid");
        clone.shell("git reset -q --hard; git clean -qxfd");
    }
    let mut envelope: Value = serde_json::from_str(&world.read("attestation.json")).unwrap();
    envelope["payload"] = envelope["payload"].as_str().unwrap().replacen('e', "f", 1).into();
    top.write("edited.json", &envelope.to_string());
    verify("edited.json --key gate.pub").exits(1).says("no valid signature");
    verify(usual).exits(0);
    assert!(!world.path("home/runner.log").exists());
}

#[test]
fn securesystemslib_verifies_the_envelope() {
    let world = attested();
    let script = "
import json
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from securesystemslib.dsse import Envelope
from securesystemslib.signer import SSlibKey
envelope = Envelope.from_dict(json.load(open('attestation.json')))
key = SSlibKey.from_crypto(load_pem_public_key(open('gate.pub', 'rb').read()), keyid=next(iter(envelope.signatures)))
assert envelope.verify([key], 1) and envelope.payload_type == 'application/vnd.in-toto+json'
print(envelope.payload.decode())";
    let statement = run(world.command("python").args(["-c", script])).exits(0).json();
    let verdict = &world.gate("status calc --json").json()["attempts"][1];
    let digest = |resource: &Value| {
        json!(format!("sha256:{}", resource["digest"]["sha256"].as_str().unwrap()))
    };
    let predicate = &statement["predicate"];
    assert_eq!(statement["_type"], "https://in-toto.io/Statement/v1");
    assert_eq!(digest(&statement["subject"][0]), verdict["tree_digest"]);
    assert_eq!(digest(&predicate["configuration"][0]), verdict["contract_digest"]);
    assert_eq!(
        [&predicate["configuration"][2]["name"], &predicate["gate"]["isolation"]],
        ["tests", "namespace"]
    );

    world.gate("audit escaped calc --note wrong").exits(0);
    world.gate("attest get calc").exits(2).says("an audit has found");
}

#[test]
fn with_a_base_it_refuses_what_took_part_in_no_commit_or_in_no_run() {
    let world = World::new();
    let project = world.project("shop", NOTES_CONTRACT);
    project
        .commit()
        .shell("git branch base; echo conftest.py >> .git/info/exclude; touch conftest.py");
    world.dispatch("shop");
    project.write("notes.txt", "done");
    world.gate("submit shop").exits(0);
    project
        .write("../a.json", &world.gate("attest get shop").stdout)
        .write("../gate.pub", &world.gate("attest key").stdout);
    let verify = |options: &str| {
        world.gate(&format!(
            "attest verify a.json --key gate.pub --workspace shop --base base{options}"
        ))
    };
    verify("").exits(1).says("the ignored conftest.py");
    verify(" --allow-ignored *.py").exits(0);
    project.shell(&format!("git update-index --add --cacheinfo 160000,{},library", "1".repeat(40)));
    verify(" --allow-ignored *.py").exits(1).says("the submodule library");
}
