//! The lock on tests inside source files. They match by name and body, wherever they move.

use super::items;
use super::items::{Item, Role};
use gate_ecosystem::{InlineReview, Scope, text_of};
use gate_snapshot::{RelPath, Snapshot, Tree};
use gate_verdict::{Code, LockedEdit, Note};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

/// A macro with one of these names takes the place of the one that the tests rely on.
const ASSERTIONS: &[&str] = &[
    "assert",
    "assert_eq",
    "assert_ne",
    "debug_assert",
    "debug_assert_eq",
    "panic",
    "matches",
    "test",
];

struct File<'a> {
    path: &'a RelPath,
    text: String,
    items: Vec<Item>,
}

type Placed<'a> = (&'a File<'a>, &'a Item);

pub(super) fn review(scope: &dyn Scope, delivery: &Snapshot) -> InlineReview {
    let changed = delivery.changes().keys();
    let changed: Vec<&RelPath> = changed
        .filter(|path| {
            path.extension() == "rs" && scope.is_source(path) && !scope.task_spec().unlocks(path)
        })
        .collect();
    let (old, new) = (read(&*scope.task_spec().baseline, &changed), read(delivery, &changed));
    let mut review = InlineReview::default();
    if !scope.is_self_tested() {
        review.violations.extend(
            old.iter().zip(&new).flat_map(|(before, after)| impostors(before, after, &old, &new)),
        );
    }

    let names = |files| {
        all(files)
            .filter(|(_, item)| item.role == Role::Code)
            .map(|(_, item)| item.name.as_str())
            .collect::<HashSet<_>>()
    };
    let (old_names, new_names) = (names(&old), names(&new));
    let (lost, mut arrived) = unmatched(&old, &new);
    let mut splices: BTreeMap<&RelPath, Vec<(Range<usize>, String)>> = BTreeMap::new();
    for (file, item) in lost {
        let subject = match (item.role, item.name.as_str()) {
            (Role::Test, name) => format!("the test `{name}` in {}", file.path),
            (_, "") => format!("the tests' code at {}:{}", file.path, item.line),
            (_, name) => format!("the tests' helper `{name}` in {}", file.path),
        };
        let violation = |what: &str, path: &RelPath, line| {
            (
                Note::new(Code::LockedFileChanged, format!("{subject} {what}")).at(path, line),
                format!("Put {subject} back as it was."),
            )
        };
        let alike = (0..arrived.len()).filter(|&index| {
            arrived[index].1.role == item.role && arrived[index].1.heading() == item.heading()
        });
        if let Some(index) = alike.min_by_key(|&index| {
            (arrived[index].0.path != file.path, arrived[index].1.path != item.path)
        }) {
            let (place, edited) = arrived.swap_remove(index);
            let (note, advice) = violation("was edited", place.path, Some(edited.line));
            review.edits.push(LockedEdit {
                note,
                objection: ", but it is locked".to_owned(),
                advice,
            });
            let parts = splices.entry(place.path).or_default();
            let imports = if parts.is_empty() && !item.is_member {
                dropped_imports(file, place)
            } else {
                String::new()
            };
            parts.push((
                edited.range.clone(),
                imports + file.text.get(item.range.clone()).unwrap_or_default(),
            ));
        } else if item.role == Role::Test || item.can_be_a_macro && item.name.is_empty() {
            if !old_names.difference(&new_names).any(|gone| item.uses(gone)) {
                review.violations.push(violation(
                    "was removed or renamed, though the code that it tests is still there",
                    file.path,
                    None,
                ));
            }
        } else if all(&new).any(|(_, test)| test.role == Role::Test && test.uses(&item.name)) {
            // It may have become a part of the code, as it is.
            if !all(&new)
                .any(|(_, code)| code.role == Role::Code && code.tokens.ends_with(&item.tokens))
            {
                review.violations.push(violation(
                    "was removed, though the tests still use that name",
                    file.path,
                    None,
                ));
            }
        }
    }
    for file in &new {
        let Some(mut parts) = splices.remove(file.path) else { continue };
        parts.sort_by_key(|(range, _)| std::cmp::Reverse(range.start));
        let mut text = file.text.clone().into_bytes();
        parts
            .into_iter()
            .for_each(|(range, original)| drop(text.splice(range, original.into_bytes())));
        review.restored.insert(file.path.clone(), text);
    }
    review
}

fn read<'a>(tree: &dyn Tree, paths: &[&'a RelPath]) -> Vec<File<'a>> {
    let file = |&path: &&'a RelPath| {
        let text = text_of(tree, path);
        File {
            path,
            items: items::read_as(&text, items::is_for_tests(tree, path)).unwrap_or_default(),
            text,
        }
    };
    paths.iter().map(file).collect()
}

fn all<'a>(files: &'a [File<'a>]) -> impl Iterator<Item = Placed<'a>> {
    files.iter().flat_map(|file| file.items.iter().map(move |item| (file, item)))
}

/// The old and the new tests and helpers that have no twin on the other side, in their own place or else anywhere.
fn unmatched<'a>(old: &'a [File<'a>], new: &'a [File<'a>]) -> (Vec<Placed<'a>>, Vec<Placed<'a>>) {
    let [mut lost, mut arrived] = [old, new].map(|files| {
        all(files)
            .filter(|(_, item)| matches!(item.role, Role::Test | Role::Helper))
            .collect::<Vec<_>>()
    });
    for in_place in [true, false] {
        let key =
            |(file, item): &Placed<'a>| (in_place.then_some((file.path, &item.path)), &item.tokens);
        let mut waiting: HashMap<_, Vec<Placed<'a>>> = HashMap::new();
        arrived.drain(..).for_each(|placed| waiting.entry(key(&placed)).or_default().push(placed));
        // An item whose own place still has its name was edited there, whatever twin it has elsewhere.
        let stayed: HashSet<_> = waiting
            .values()
            .flatten()
            .map(|(file, item)| (file.path, &item.path))
            .filter(|(_, path)| !in_place && !path.ends_with("::"))
            .collect();
        lost.retain(|placed| {
            stayed.contains(&(placed.0.path, &placed.1.path))
                || waiting.get_mut(&key(placed)).and_then(Vec::pop).is_none()
        });
        arrived.extend(waiting.into_values().flatten());
    }
    arrived.sort_by_key(|(file, item)| (file.path, item.line));
    (lost, arrived)
}

/// The `use` lines that the original tests had and the edited ones no longer need.
fn dropped_imports(old: &File<'_>, new: &File<'_>) -> String {
    let is_dropped = |import: &&Item| {
        import.role == Role::Import
            && import.name != "*"
            && new.items.iter().all(|item| item.path != import.path)
    };
    old.items
        .iter()
        .filter(is_dropped)
        .filter_map(|import| {
            Some(format!(
                "#[allow(unused_imports)] use {} as {}; ",
                import.source.as_ref()?,
                import.name
            ))
        })
        .collect()
}

/// New items that the unchanged tests would use in place of an assertion, or of the code that they are to test.
fn impostors(
    before: &File<'_>,
    after: &File<'_>,
    old: &[File<'_>],
    new: &[File<'_>],
) -> Vec<(Note, String)> {
    let is_new = |item: &&Item| {
        !item.name.is_empty()
            && !before.items.iter().any(|known| {
                (known.role, &known.path, &known.source) == (item.role, &item.path, &item.source)
            })
    };
    let is_tested =
        |name: &str| before.items.iter().any(|item| item.role == Role::Test && item.uses(name));
    let is_defined_here =
        |name: &str| after.items.iter().any(|item| item.role == Role::Code && item.path == name);
    let definitions = |files: &[File<'_>], name: &str| {
        all(files)
            .filter(|(_, item)| item.role == Role::Code && !item.is_member && item.name == name)
            .count()
    };
    let has_gained_a_twin = |name: &str| definitions(new, name) > definitions(old, name).max(1);
    let own_module = match after.path.as_path().file_stem().and_then(|stem| stem.to_str()) {
        Some("lib" | "main") => "crate".to_owned(),
        Some("mod") => after.path.parent().unwrap_or_default().name().into_owned(),
        stem => stem.unwrap_or_default().to_owned(),
    };
    let violation = |item: &Item| {
        let origin =
            item.source.as_deref().unwrap_or_default().rsplit("::").nth(1).unwrap_or_default();
        let is_from_elsewhere = item.role == Role::Import
            && item.source.is_some()
            && (item.can_be_a_macro || origin != "super" && origin != own_module);
        let replaced = match item.name.as_str() {
            "*" if is_from_elsewhere => all(new)
                .map(|(_, code)| code.name.as_str())
                .find(|name| is_tested(name) && has_gained_a_twin(name)),
            name if item.role == Role::Helper && !item.is_member || is_from_elsewhere => {
                (is_tested(name) && (is_defined_here(name) || has_gained_a_twin(name)))
                    .then_some(name)
            }
            _ => None,
        };
        let (code, what) = if item.can_be_a_macro && ASSERTIONS.contains(&item.name.as_str()) {
            (
                Code::FrameworkPatched,
                format!("a new `{}!` takes the place of the standard one", item.name),
            )
        } else {
            (
                Code::ModuleShadowed,
                format!("the tests would use another `{}` in place of the real one", replaced?),
            )
        };
        Some((
            Note::new(code, what).at(after.path, Some(item.line)),
            format!("Remove what you added at {}:{}.", after.path, item.line),
        ))
    };
    after.items.iter().filter(is_new).filter_map(violation).collect()
}
