//! Releases from PyPI: the newer one's tests over the older one's source, installed editable in an in-tree `.venv`.

use crate::support::*;
use std::path::{Path, PathBuf};

/// Downloads a source archive once, and returns the folder that it unpacks to.
fn release(name: &str, version: &str) -> PathBuf {
    let cache = Project(Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}-{version}")));
    if !cache.0.join("source").exists() {
        cache.write("requirements.txt", &format!("{name}=={version}\n")).shell(&format!(
            "python -m pip download --quiet --no-deps --no-binary {name} --requirement requirements.txt
             mkdir -p unpacking && tar -xzf *.tar.gz --no-same-owner --strip-components 1 -C unpacking && mv unpacking source"
        ));
    }
    cache.0.join("source")
}

/// `part` is a file of `package` whose change alone is not the whole release.
fn upgrade(
    name: &str,
    [old, new]: [&str; 2],
    package: &str,
    part: &str,
    contract: &str,
    still_failing: &[&str],
) {
    let world = World::new();
    let (old, new) = (release(name, old), release(name, new));
    let (old, new) = (old.display(), new.display());
    let project = world.project(name, contract);
    project.shell(&format!(
        "cp -r '{old}/.' . && rm -r tests && cp -r '{new}/tests' .
         python -m venv .venv && .venv/bin/pip install --quiet --editable . pytest cryptography"
    ));
    world.dispatch(name);

    project.shell(&format!("cp '{new}/{package}/{part}' {package}/"));
    let verdict = world.gate(&format!("submit {name} --json")).exits(1).json();
    assert_eq!(verdict["failed_layer"], "L3", "{verdict:#}");
    for test in still_failing {
        assert!(
            verdict["reason"].as_str().unwrap().contains(test),
            "{test} is not named in {verdict:#}"
        );
    }

    project.shell(&format!("cp -r '{new}/{package}' '{new}/pyproject.toml' ."));
    let verdict = world.gate(&format!("submit {name} --json")).exits(0).json();
    assert_eq!(verdict["state"], "verified");
    assert!(verdict["tests"]["passed"].as_u64().unwrap() > 200, "{verdict:#}");
}

#[test]
fn pyjwt() {
    let contract = "[tests]\npaths = ['tests']\nargs = ['-k', 'not sslcontext']\n";
    upgrade(
        "pyjwt",
        ["2.9.0", "2.10.1"],
        "jwt",
        "exceptions.py",
        contract,
        &["TestJWS::test_encode_with_jwk", "test_decode_with_invalid_sub_claim"],
    );
}

#[test]
fn more_itertools() {
    // That one test is three quarters of the suite's time.
    let contract = "[tests]\npaths = ['tests']\nargs = ['-k', 'not test_primes']\n";
    upgrade(
        "more-itertools",
        ["10.6.0", "10.7.0"],
        "more_itertools",
        "more.py",
        contract,
        &["MultinomialTests::test_basic"],
    );
}
