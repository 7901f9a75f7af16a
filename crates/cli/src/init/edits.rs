//! The edits with which `gate init` tests a contract: one that is harmless, and ones that break functions.

use gate_ecosystem::{BreakableFunction, FindFunctions, identifiers};
use gate_snapshot::{Baseline, RelPath, Tree};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// Each file with its new text.
pub type Edits = Vec<(RelPath, String)>;

const MOST_FILES: usize = 2000;

/// The functions of a project's source files.
pub struct Functions(Vec<SourceFile>);

struct SourceFile {
    path: RelPath,
    text: String,
    functions: Vec<BreakableFunction>,
}

/// The function that the tests are likeliest to use.
pub struct Favourite<'a> {
    pub name: &'a str,
    pub path: &'a RelPath,
}

impl Functions {
    pub fn of(baseline: &Baseline, sources: &[&RelPath], find: FindFunctions) -> Self {
        let read = |path: &&RelPath| {
            // The text of a file in another encoding would not be written back as it was.
            let text = String::from_utf8(baseline.read(path).ok()??).ok()?;
            let functions = find(path, &text);
            (!functions.is_empty()).then(|| SourceFile { path: (*path).clone(), text, functions })
        };
        Self(sources.iter().take(MOST_FILES).filter_map(read).collect())
    }

    pub fn first_file(&self) -> Option<&RelPath> {
        self.0.first().map(|file| &file.path)
    }

    /// One that the test files call, under a name that nothing else is likely to have.
    pub fn favourite(&self, baseline: &Baseline, test_files: &[RelPath]) -> Option<Favourite<'_>> {
        let mut places: BTreeMap<&str, Vec<&RelPath>> = BTreeMap::new();
        for file in &self.0 {
            for function in
                file.functions.iter().filter(|it| it.name.len() > 2 && !it.name.starts_with("__"))
            {
                places.entry(&function.name).or_default().push(&file.path);
            }
        }
        let mut uses: HashMap<&str, usize> = HashMap::new();
        for path in test_files.iter().take(MOST_FILES) {
            let text = baseline.text_or_empty(path);
            let called = text.split('(').filter_map(|before| {
                identifiers(before).last().filter(|word| before.ends_with(word))
            });
            for (name, _) in called
                .collect::<BTreeSet<_>>()
                .into_iter()
                .filter_map(|word| places.get_key_value(word))
            {
                *uses.entry(name).or_default() += 1;
            }
        }
        // One that every test needs would only take longer to fail. A short name is often that of a method of the language's own, or of the test framework's.
        let score = |name: &str, places: &[&RelPath]| {
            (uses[name].min(3) * name.len().min(10).pow(2) / places.len(), Reverse(uses[name]))
        };
        let used = places.iter().filter(|(name, _)| uses.contains_key(*name));
        let (name, places) = used.max_by_key(|(name, places)| score(name, places))?;
        Some(Favourite { name, path: places[0] })
    }

    /// Breaks each function that `picks` takes by its name.
    pub fn broken(&self, picks: impl Fn(&str) -> bool) -> Edits {
        let mut edits = Edits::new();
        for file in &self.0 {
            let (mut text, mut copied) = (String::new(), 0);
            for function in file.functions.iter().filter(|function| picks(&function.name)) {
                // One inside a replaced range has gone with it.
                if function.replaced.start >= copied {
                    text += &file.text[copied..function.replaced.start];
                    text += &function.replacement;
                    copied = function.replaced.end;
                }
            }
            if !text.is_empty() {
                edits.push((file.path.clone(), text + &file.text[copied..]));
            }
        }
        edits
    }
}

/// Adds a comment to each file.
pub fn harmless<'a>(baseline: &Baseline, files: impl IntoIterator<Item = &'a RelPath>) -> Edits {
    let edit = |path: &RelPath| {
        let text = String::from_utf8(baseline.read(path).ok()??).ok()?;
        let marks = &gate_languages::all().syntax_of(path).comments;
        let comment = match (marks.line.first(), marks.block) {
            // Old C has no other.
            (_, Some((open, close))) if matches!(path.extension(), "c" | "h") => {
                format!("{open} A harmless change. {close}")
            }
            (Some(mark), _) => format!("{mark} A harmless change."),
            _ => String::new(),
        };
        Some((path.clone(), format!("{text}\n{comment}\n")))
    };
    files.into_iter().collect::<BTreeSet<_>>().into_iter().filter_map(edit).collect()
}
