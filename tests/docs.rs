//! The docs and the examples say what the product does.

use crate::support::*;
use std::collections::BTreeSet;
use std::fs;

fn read(path: &str) -> String {
    fs::read_to_string(repository().join(path)).unwrap()
}

#[test]
fn the_published_schema_is_current() {
    let (file, schema) = (
        repository().join("contracts/contract.schema.json"),
        format!("{:#}\n", gate_contract::schema()),
    );
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        fs::write(&file, &schema).unwrap();
    }
    assert!(fs::read_to_string(file).unwrap() == schema, "run this test with UPDATE_SCHEMA=1");
}

#[test]
fn every_example_contract_is_valid() {
    let files = [
        "contracts/tests-only.toml",
        "contracts/bug-fix.json",
        "contracts/login-service/gate.toml",
    ]
    .map(read);
    let blocks = [
        "README.md",
        "docs/contracts.md",
        "docs/runners.md",
        "docs/locks.md",
        "docs/environment.md",
        "docs/services.md",
    ]
    .map(|page| blocks(page, "toml"))
    .concat();
    assert!(!blocks.is_empty());
    for text in files.iter().chain(&blocks) {
        gate_languages::all()
            .parse_contract("example", text)
            .unwrap_or_else(|error| panic!("{error}"));
    }
}

#[test]
fn the_findings_page_lists_exactly_the_codes_there_are() {
    // Serde's complaint about an unknown name lists the known ones.
    let complaint = serde_json::from_str::<gate_checks::Code>("\"?\"").unwrap_err().to_string();
    let known: BTreeSet<&str> = complaint.split('`').skip(3).step_by(2).collect();
    let page = read("docs/findings.md");
    let listed: BTreeSet<&str> =
        page.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next()).collect();
    assert_eq!(listed, known);
}
