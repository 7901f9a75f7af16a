//! The items of a Rust source file, and which of them belong to its tests.

use gate_ecosystem::{on_deep_stack, text_of};
use gate_snapshot::{RelPath, Tree};
use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use std::ops::Range;
use syn::spanned::Spanned;
use syn::{Attribute, UseTree};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Code,
    Test,
    /// Built only for the tests.
    Helper,
    /// A name that the tests import.
    Import,
}

pub(super) struct Item {
    pub role: Role,
    /// Empty where it has none of its own.
    pub name: String,
    /// With the modules around it in this file.
    pub path: String,
    /// Its text, without layout and comments, and with the conditions around it.
    pub tokens: String,
    pub range: Range<usize>,
    pub line: u32,
    /// A `#[test]` function that is built whenever its file is.
    pub is_plain_test: bool,
    /// A macro, or something that is imported under this name.
    pub can_be_a_macro: bool,
    /// A part of an `impl` block.
    pub is_member: bool,
    /// For an import: the path that it comes from.
    pub source: Option<String>,
    /// For `mod name;`: whether it is built for every run of the tests, and whether only for them.
    pub outer_module: Option<(bool, bool)>,
}

impl Item {
    /// Whether it calls `name`, or has it as a type, a constant or a part of a path. A variable of that name is no use.
    pub fn uses(&self, name: &str) -> bool {
        let words: Vec<&str> = self.tokens.split(' ').collect();
        let is_use = |around: &[&str]| {
            around[1] == name
                && around[0] != "fn"
                && (name.starts_with(char::is_uppercase)
                    || around[0] == ":"
                    || matches!(around[2], "(" | "!")
                    || around[2..] == [":", ":"])
        };
        words.windows(4).any(is_use)
    }

    /// Its name or, without one, how it starts, as in `impl Trait for Type`.
    pub fn heading(&self) -> &str {
        if self.name.is_empty() {
            self.tokens.split('(').next().unwrap_or_default()
        } else {
            &self.name
        }
    }
}

#[derive(Clone, Default)]
struct Context {
    path: String,
    conditions: String,
    is_for_tests: bool,
}

/// `None` when the text does not parse.
pub(super) fn read(text: &str) -> Option<Vec<Item>> {
    read_as(text, false)
}

/// With `is_for_tests`, the whole file is a module of tests.
pub(super) fn read_as(text: &str, is_for_tests: bool) -> Option<Vec<Item>> {
    on_deep_stack(text, || {
        let file = syn::parse_file(text).ok()?;
        let mut items = Vec::new();
        collect(
            &file.items,
            &Context { is_for_tests, ..Context::default() }.under(&file.attrs),
            &mut items,
        );
        Some(items)
    })?
}

impl Context {
    fn under(&self, attributes: &[Attribute]) -> Self {
        let mut context = self.clone();
        for condition in attributes
            .iter()
            .filter(|attribute| attribute.path().is_ident("cfg"))
            .map(|attribute| flatten(attribute.meta.to_token_stream()))
        {
            context.is_for_tests |=
                condition == "cfg ( test ) " || condition.starts_with("cfg ( all ( test ");
            context.conditions += if condition == "cfg ( test ) " { "" } else { &condition };
        }
        context
    }
}

fn collect(items: &[syn::Item], around: &Context, found: &mut Vec<Item>) {
    for item in items {
        let (attributes, name): (&[Attribute], _) = match item {
            syn::Item::Fn(it) => (&it.attrs, Some(&it.sig.ident)),
            syn::Item::Mod(it) => (&it.attrs, Some(&it.ident)),
            syn::Item::Const(it) => (&it.attrs, Some(&it.ident)),
            syn::Item::Static(it) => (&it.attrs, Some(&it.ident)),
            syn::Item::Struct(it) => (&it.attrs, Some(&it.ident)),
            syn::Item::Enum(it) => (&it.attrs, Some(&it.ident)),
            syn::Item::Trait(it) => (&it.attrs, Some(&it.ident)),
            syn::Item::Type(it) => (&it.attrs, Some(&it.ident)),
            syn::Item::Macro(it) => (&it.attrs, it.ident.as_ref()),
            syn::Item::Impl(it) => (&it.attrs, None),
            syn::Item::Use(it) => (&it.attrs, None),
            _ => continue,
        };
        let (context, name) =
            (around.under(attributes), name.map(ToString::to_string).unwrap_or_default());
        let marks: Vec<String> = attributes
            .iter()
            .filter_map(|attribute| attribute.path().segments.last())
            .map(|last| last.ident.to_string())
            .collect();
        let is_test = matches!(item, syn::Item::Fn(_))
            && marks.iter().any(|mark| matches!(mark.as_str(), "test" | "rstest" | "test_case"));
        let new = |name: &str, role: Role| Item {
            role,
            name: name.to_owned(),
            path: format!("{}{name}", context.path),
            tokens: format!("{}{}", context.conditions, flatten(item.to_token_stream())),
            range: item.span().byte_range(),
            line: item.span().start().line as u32,
            is_plain_test: is_test
                && context.conditions.is_empty()
                && marks.iter().all(|mark| {
                    matches!(mark.as_str(), "test" | "doc" | "ignore" | "should_panic" | "allow")
                }),
            can_be_a_macro: matches!(item, syn::Item::Macro(_)),
            is_member: false,
            source: None,
            outer_module: None,
        };
        let role = if context.is_for_tests { Role::Helper } else { Role::Code };
        match item {
            syn::Item::Mod(module) => match &module.content {
                Some((_, inner)) => collect(
                    inner,
                    &Context {
                        path: format!("{}{name}::", context.path),
                        is_for_tests: context.is_for_tests
                            || name.contains("test") && context.conditions.contains("( test "),
                        ..context.clone()
                    },
                    found,
                ),
                None => {
                    let is_plain =
                        context.conditions.is_empty() && !marks.iter().any(|mark| mark == "path");
                    found.push(Item {
                        outer_module: Some((is_plain, context.is_for_tests)),
                        ..new(&name, if context.is_for_tests { Role::Import } else { Role::Code })
                    });
                }
            },
            syn::Item::Use(import) => {
                let role = if context.is_for_tests { Role::Import } else { Role::Code };
                for (name, source) in imported_names(&import.tree, "") {
                    let is_renamed = source.rsplit("::").next() != Some(&name);
                    found.extend((role == Role::Import || is_renamed).then(|| Item {
                        can_be_a_macro: is_renamed,
                        source: Some(source),
                        ..new(&name, role)
                    }));
                }
            }
            syn::Item::Impl(block) if role == Role::Code => {
                let owner = new("", role);
                found.extend(block.items.iter().filter_map(|member| {
                    let syn::ImplItem::Fn(method) = member else { return None };
                    let name = method.sig.ident.to_string();
                    Some(Item {
                        role: if context.under(&method.attrs).is_for_tests {
                            Role::Helper
                        } else {
                            Role::Code
                        },
                        path: format!(
                            "{}{}::{name}",
                            context.path,
                            flatten(block.self_ty.to_token_stream())
                        ),
                        name,
                        tokens: flatten(method.to_token_stream()),
                        range: method.span().byte_range(),
                        line: method.span().start().line as u32,
                        is_member: true,
                        source: None,
                        ..owner
                    })
                }));
            }
            _ => found.push(new(&name, if is_test { Role::Test } else { role })),
        }
    }
}

/// Each name that an import brings in, with its whole path. A glob's name is `*`.
fn imported_names(tree: &UseTree, prefix: &str) -> Vec<(String, String)> {
    match tree {
        UseTree::Path(path) => imported_names(&path.tree, &format!("{prefix}{}::", path.ident)),
        UseTree::Name(name) if name.ident == "self" => {
            let module = prefix.trim_end_matches("::");
            vec![(module.rsplit("::").next().unwrap_or_default().to_owned(), module.to_owned())]
        }
        UseTree::Name(name) => vec![(name.ident.to_string(), format!("{prefix}{}", name.ident))],
        UseTree::Rename(renamed) => {
            vec![(renamed.rename.to_string(), format!("{prefix}{}", renamed.ident))]
        }
        UseTree::Group(group) => {
            group.items.iter().flat_map(|inner| imported_names(inner, prefix)).collect()
        }
        UseTree::Glob(_) => vec![("*".to_owned(), format!("{prefix}*"))],
    }
}

/// The tokens, each followed by a space, without documentation and the trailing commas that formatters add.
fn flatten(stream: TokenStream) -> String {
    let mut text = String::new();
    for token in stream {
        match token {
            TokenTree::Group(group) => {
                let inner = flatten(group.stream());
                if inner.starts_with("doc = ") && text.ends_with("# ") {
                    text.truncate(text.len() - 2);
                } else {
                    text += &format!("( {}) ", inner.strip_suffix(", ").unwrap_or(&inner));
                }
            }
            other => text += &format!("{other} "),
        }
    }
    text
}

/// The file that declares the module in `path`, and what its declaration says. `None` for a crate's root.
fn declaration(tree: &dyn Tree, path: &RelPath) -> Option<(RelPath, (bool, bool))> {
    let module = if path.name() == "mod.rs" {
        path.parent()?
    } else {
        path.parent()?.child(path.as_path().file_stem()?)
    };
    let folder = module.parent()?;
    let beside = folder.parent().map(|outer| outer.child(format!("{}.rs", folder.name())));
    let mut parents = ["lib.rs", "main.rs", "mod.rs"]
        .map(|name| folder.child(name))
        .into_iter()
        .chain(beside)
        .filter(|parent| parent != path);
    parents.find_map(|parent| {
        let declared = read(&text_of(tree, &parent))?
            .into_iter()
            .find(|item| item.outer_module.is_some() && item.path == module.name())?;
        Some((parent, declared.outer_module?))
    })
}

fn declarations<'a>(
    tree: &'a dyn Tree,
    path: &RelPath,
) -> impl Iterator<Item = (RelPath, (bool, bool))> + use<'a> {
    std::iter::successors(declaration(tree, path), |(parent, _)| declaration(tree, parent)).take(32)
}

/// Whether plain declarations lead from a crate's root to `path`.
pub(super) fn is_surely_built(tree: &dyn Tree, path: &RelPath) -> bool {
    let chain: Vec<_> = declarations(tree, path).collect();
    let root = chain.last().map_or(path, |(root, _)| root);
    matches!(&*root.name(), "lib.rs" | "main.rs")
        && chain.iter().all(|(_, (is_plain, _))| *is_plain)
}

/// Whether `path` is declared under `#[cfg(test)]`.
pub(super) fn is_for_tests(tree: &dyn Tree, path: &RelPath) -> bool {
    declarations(tree, path).any(|(_, (_, is_for_tests))| is_for_tests)
}
