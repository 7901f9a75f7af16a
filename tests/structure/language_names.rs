//! Only the crate `languages` names a language, a test runner or a package manager.

use super::source::{Modules, modules_from, modules_of};
use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use std::collections::BTreeSet;

const NEUTRAL_CRATES: &[&str] = &["verdict", "exec", "checks", "engine"];

/// Beside those that the languages' own tables give.
const OTHER_NAMES: &str = "python py pyc pyi pycache pip pipfile pyproject pyenv uv venv virtualenv conda conftest unittest tox nox \
    javascript typescript js ts tsc npm pnpm yarn bun deno mocha rust rs rustc rustup golang \
    java jvm kotlin mvn maven pom gradle ruby php perl cmake ctest makefile bats";

fn names() -> BTreeSet<String> {
    let languages = gate_languages::all();
    // `command` is an everyday word.
    let runners = languages
        .test_runners()
        .map(|runner| runner.name().to_string())
        .filter(|name| name != "command");
    let linters =
        languages.all(|it| it.linters).map(|linter| format!("{:?}", linter.name).to_lowercase());
    let programs =
        languages.all(|it| it.toolchain.compilers).chain(languages.all(|it| it.toolchain.programs));
    programs
        .copied()
        .chain(OTHER_NAMES.split_whitespace())
        .map(str::to_owned)
        .chain(runners)
        .chain(linters)
        .collect()
}

/// The identifiers and literals, without documentation.
fn texts(stream: TokenStream) -> Vec<String> {
    if matches!(stream.clone().into_iter().next(), Some(TokenTree::Ident(first)) if first == "doc")
    {
        return Vec::new();
    }
    let of_token = |token| match token {
        TokenTree::Group(group) => texts(group.stream()),
        other => vec![other.to_string()],
    };
    stream.into_iter().flat_map(of_token).collect()
}

fn mentions(modules: &Modules) -> Vec<String> {
    let (names, mut found) = (names(), Vec::new());
    for (module, items) in modules {
        for text in items.iter().flat_map(|item| texts(item.to_token_stream())) {
            // Go's name is also a verb, which stands between other words.
            let is_a_verb = |word: &str| {
                word == "go" && [" go ", "_go", "go_on"].iter().any(|verb| text.contains(verb))
            };
            let words = gate_ecosystem::words_of(&text)
                .into_iter()
                .filter(|word| names.contains(word) && !is_a_verb(word));
            found.extend(words.map(|word| format!("{}: {word} in {text}", module.join("::"))));
        }
    }
    found
}

#[test]
fn the_neutral_crates_name_no_language() {
    for name in NEUTRAL_CRATES {
        assert_eq!(mentions(&modules_of(name)), [""; 0], "in the crate {name}");
    }
}

#[test]
fn a_name_is_found_anywhere_but_in_comments_and_tests() {
    for (text, count) in [
        (r#"const A: &str = "go.mod";"#, 1),
        (r#"fn a() { format!("run {pytest}"); }"#, 1),
        ("struct NodeModules; fn is_python() {}", 2),
        (r#"const A: &str = "To go without them"; fn may_go() {}"#, 0),
        ("/// cargo\nfn a() {} // npm\n#[cfg(test)] mod tests { fn jest() {} }", 0),
    ] {
        assert_eq!(mentions(&modules_from(&|_| Some(text.to_owned()))).len(), count, "{text}");
    }
}
