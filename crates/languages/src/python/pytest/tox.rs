//! What tox sets for the tests.

use super::settings::read_ini;
use gate_ecosystem::text_of;
use gate_snapshot::{RelPath, Tree};
use std::collections::BTreeMap;

/// The `setenv` that holds for every environment of tox.
pub(super) fn variables(baseline: &dyn Tree, folder: &RelPath) -> BTreeMap<String, String> {
    variables_in(&text_of(baseline, folder.child("tox.ini")))
}

fn variables_in(text: &str) -> BTreeMap<String, String> {
    let ini = read_ini(text);
    let setting = ini.get("testenv", "set_env").or_else(|| ini.get("testenv", "setenv"));
    let mut variables = BTreeMap::new();
    for line in setting.unwrap_or_default().lines() {
        let Some((name, value)) = line.split_once('=') else { continue };
        let name = name.trim();
        let is_unconditional = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if is_unconditional {
            let value =
                value.trim().replace("{toxinidir}", "${PWD}").replace("{tox_root}", "${PWD}");
            variables.insert(name.to_owned(), value);
        }
    }
    variables
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn setenv_goes_on_after_a_comment() {
        let text = "[testenv] # All.\ncommands =\n  [ -f x ]\nsetenv =\n  A = 1;2\n# Why.\n  py3: B = 2\n  C={toxinidir}\n";
        let expected = [("A".to_owned(), "1;2".to_owned()), ("C".to_owned(), "${PWD}".to_owned())];
        assert_eq!(variables_in(text), expected.into());
    }
}
