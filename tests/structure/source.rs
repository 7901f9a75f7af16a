//! Reads a crate's modules, without their comments and tests.

use crate::support::repository;
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use syn::Item;

/// The names from the crate's root to a module.
pub type Module = Vec<String>;
pub type Modules = BTreeMap<Module, Vec<Item>>;

pub fn crates() -> Vec<String> {
    let folders = fs::read_dir(repository().join("crates")).unwrap();
    folders.map(|folder| folder.unwrap().file_name().into_string().unwrap()).collect()
}

pub fn modules_of(name: &str) -> Modules {
    let root = repository().join("crates").join(name).join("src");
    modules_from(&|file| fs::read_to_string(root.join(file)).ok())
}

/// `read` gives the text of a file below `src`.
pub fn modules_from(read: &dyn Fn(&Path) -> Option<String>) -> Modules {
    let (mut modules, mut unread) = (Modules::new(), vec![Module::new()]);
    while let Some(module) = unread.pop() {
        let path = module.join("/");
        let files = if path.is_empty() {
            vec!["lib.rs".into()]
        } else {
            vec![format!("{path}.rs"), format!("{path}/mod.rs")]
        };
        let text = files
            .iter()
            .find_map(|file| read(Path::new(file)))
            .unwrap_or_else(|| panic!("no file for {path}"));
        let mut items = syn::parse_file(&text).unwrap().items;
        items.retain(
            |item| !matches!(item, Item::Mod(inner) if inner.attrs.iter().any(is_for_tests)),
        );
        for item in &items {
            if let Item::Mod(inner @ syn::ItemMod { content: None, .. }) = item {
                unread.push([module.clone(), vec![inner.ident.to_string()]].concat());
            }
        }
        modules.insert(module, items);
    }
    modules
}

fn is_for_tests(attribute: &syn::Attribute) -> bool {
    attribute.path().is_ident("cfg")
        && attribute.parse_args::<syn::Ident>().is_ok_and(|condition| condition == "test")
}
