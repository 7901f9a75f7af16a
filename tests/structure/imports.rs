//! No modules import each other in a circle, and no crate imports one that the architecture page lists after it.

use super::source::{Module, Modules, crates, modules_from, modules_of};
use crate::support::repository;
use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use syn::{Item, UseTree, Visibility};

type Graph = BTreeMap<Module, BTreeSet<Module>>;

/// Each name that an import brings in, with its path.
fn imported(tree: &UseTree, prefix: &[String]) -> Vec<(String, Vec<String>)> {
    let with = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
    match tree {
        UseTree::Path(path) => imported(&path.tree, &with(&path.ident)),
        UseTree::Name(name) => vec![(name.ident.to_string(), with(&name.ident))],
        UseTree::Rename(renamed) => vec![(renamed.rename.to_string(), with(&renamed.ident))],
        UseTree::Glob(_) => vec![("*".to_owned(), prefix.to_vec())],
        UseTree::Group(group) => {
            group.items.iter().flat_map(|inner| imported(inner, prefix)).collect()
        }
    }
}

/// The paths that are written out in code, in macros too.
fn written_paths(stream: TokenStream) -> Vec<Vec<String>> {
    let (mut paths, mut colons) = (Vec::<Vec<String>>::new(), 0);
    for token in stream {
        match (&token, paths.last_mut()) {
            (TokenTree::Ident(name), Some(path)) if colons == 2 => path.push(name.to_string()),
            (TokenTree::Ident(name), _) => paths.push(vec![name.to_string()]),
            // As in `pub(in crate::folder)`, which imports nothing.
            (TokenTree::Group(group), _) if group.to_string().starts_with("(in ") => {}
            (TokenTree::Group(group), _) => paths.extend(written_paths(group.stream())),
            _ => {}
        }
        colons = if token.to_string() == ":" { colons + 1 } else { 0 };
    }
    paths.retain(|path| path.len() > 1);
    paths
}

/// The module that defines what `path` names in `from`, through any re-export. `None` for another crate's.
fn definer(modules: &Modules, from: &Module, path: &[String]) -> Option<Module> {
    let mut module = from.clone();
    for (index, name) in path.iter().enumerate() {
        let inner = [module.clone(), vec![name.clone()]].concat();
        match name.as_str() {
            "crate" => module.clear(),
            "super" => _ = module.pop(),
            "self" => {}
            _ if modules.contains_key(&inner) => module = inner,
            _ if index == 0 => return None,
            _ => {
                let imports = modules[&module].iter().flat_map(|item| match item {
                    Item::Use(import) => imported(&import.tree, &[]),
                    _ => Vec::new(),
                });
                let origin = imports.into_iter().find(|(brought, _)| brought == name);
                return origin.map_or(Some(module.clone()), |(_, origin)| {
                    definer(modules, &module, &origin)
                });
            }
        }
    }
    Some(module)
}

/// An import of a file in another folder also counts as one between the two folders.
fn graph_of(modules: &Modules) -> Graph {
    let mut graph = Graph::new();
    for (from, items) in modules {
        let paths = items.iter().flat_map(|item| match item {
            Item::Use(import) if matches!(import.vis, Visibility::Inherited) => {
                imported(&import.tree, &[]).into_iter().map(|(_, path)| path).collect()
            }
            Item::Use(_) => Vec::new(),
            other => written_paths(other.to_token_stream()),
        });
        for to in paths.filter_map(|path| definer(modules, from, &path)).filter(|to| to != from) {
            if let Some(fork) = from.iter().zip(&to).position(|(own, other)| own != other) {
                let folder = |module: &Module| [&module[..=fork], &["*".to_owned()]].concat();
                graph.entry(folder(from)).or_default().insert(folder(&to));
            }
            graph.entry(from.clone()).or_default().insert(to);
        }
    }
    graph
}

/// The imports that are part of a circle.
fn circles(mut graph: Graph) -> Vec<String> {
    loop {
        let before = graph.clone();
        graph.retain(|module, targets| {
            targets.retain(|target| before.contains_key(target));
            !targets.is_empty() && before.values().any(|targets| targets.contains(module))
        });
        if graph == before {
            let edges =
                graph.iter().flat_map(|(from, targets)| targets.iter().map(move |to| (from, to)));
            return edges
                .map(|(from, to)| format!("{} -> {}", from.join("::"), to.join("::")))
                .collect();
        }
    }
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let in_crate = |name: String| {
        circles(graph_of(&modules_of(&name))).into_iter().map(move |edge| format!("{name}: {edge}"))
    };
    let found: Vec<String> = crates().into_iter().flat_map(in_crate).collect();
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn a_circle_is_found_through_re_exports_and_between_folders() {
    let has_circle = |a: &str, b: &str, c: &str| {
        let files = [
            ("lib.rs", "mod a; mod b; pub use a::A;"),
            ("a.rs", a),
            ("b/mod.rs", &format!("mod c; {b}")),
            ("b/c.rs", c),
        ];
        let read = |path: &std::path::Path| {
            Some(files.iter().find(|(name, _)| path == *name)?.1.to_owned())
        };
        !circles(graph_of(&modules_from(&read))).is_empty()
    };
    assert!(!has_circle("use crate::b::C;", "pub use c::C;", ""));
    assert!(has_circle("use crate::b::C;", "pub use c::C;", "use crate::A;"));
    assert!(has_circle("fn f() { vec![crate::b::f()]; }", "", "use crate::A;"));
    assert!(has_circle("", "fn f() { c::g() }", "use super::f;"));
}

#[test]
fn each_crate_imports_only_those_above_it_on_the_architecture_page() {
    let page = fs::read_to_string(repository().join("docs/architecture.md")).unwrap();
    let rows = page
        .lines()
        .skip_while(|line| !line.starts_with("| Crate"))
        .take_while(|line| line.starts_with('|'));
    let order: Vec<&str> = rows.filter_map(|row| row.split('`').nth(1)).collect();
    assert_eq!(
        BTreeSet::from_iter(order.iter().map(ToString::to_string)),
        BTreeSet::from_iter(crates())
    );
    for (index, name) in order.iter().enumerate() {
        let manifest =
            fs::read_to_string(repository().join(format!("crates/{name}/Cargo.toml"))).unwrap();
        let manifest: toml_edit::DocumentMut = manifest.parse().unwrap();
        for (dependency, _) in manifest["dependencies"].as_table().unwrap() {
            let Some(own) = dependency.strip_prefix("gate-") else { continue };
            assert!(order[..index].contains(&own), "{name} imports {own}");
            assert_ne!((*name, own), ("languages", "checks"));
        }
    }
}
