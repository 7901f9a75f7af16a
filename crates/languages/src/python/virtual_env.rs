//! A Python environment. Each distribution's RECORD says which files are its own, and what they hold.

mod conda;

use super::bytecode;
use super::syntax::is_python;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use gate_exec::{Comparison, Findings, Packages};
use gate_snapshot::{DependencyKind, Entry, RelPath, Tree};
use std::collections::{BTreeSet, HashMap};
use std::io::Read;

/// Files in which a project names its dependencies and its plugins.
const MANIFESTS: &[&str] = &[
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "tox.ini",
    "pytest.ini",
    "Pipfile",
    "noxfile.py",
    "environment.yml",
];
/// Options and settings that imply their plugin, besides those like `--cov` that start with its name.
const IMPLIED: &[(&str, &str)] =
    &[("-n", "xdist"), ("--numprocesses", "xdist"), ("asyncio-mode", "asyncio")];
/// What the tools that make environments put there. Distributions patch some of it, and tests need none of it.
const SEEDS: &[&str] = &["pip", "setuptools", "wheel", "_virtualenv"];

struct Distribution {
    /// In lower case, with `-` between its words.
    name: String,
    metadata: RelPath,
    /// It was built from a folder of the workspace, so reinstalling changes it with no new version.
    is_own: bool,
}

/// A distribution that lists a file as its own, with the digest that it gives for it.
type Owner<'a> = (&'a Distribution, Option<Vec<u8>>);

pub(super) const PACKAGES: Packages = Packages {
    kind: DependencyKind::VirtualEnv,
    called: "a virtual environment",
    usual_setup: "uv sync",
    programs_folder: "bin",
    preferred_name: Some(".venv"),
    needs_activation: true,
    manifest: None,
    is_found_by_real_path: false,
    clones_folder: Some("src"),
    may_be_outside: |task_spec| task_spec.baseline.manifest().paths().any(is_python),
    versions: None,
    examine: |venv| Ok(examine(venv)),
    reusable: Some(bytecode::reusable),
};

fn examine(venv: &Comparison<'_>) -> Findings {
    // The agent has only run its tests, which is the usual case, and needs no RECORD to be read.
    if venv
        .changes
        .keys()
        .all(|path| path.extension() == "pyc" && path.is_below_any(&["__pycache__"]))
    {
        return Findings {
            caches: in_whole_folders(venv, venv.written().cloned().collect()),
            ..Findings::default()
        };
    }
    let records: Vec<&RelPath> = venv
        .files()
        .paths()
        .filter(|path| {
            path.name() == "RECORD" && path.parent().is_some_and(|folder| is_metadata(&folder))
        })
        .collect();
    let distributions: Vec<Distribution> =
        records.iter().map(|record| distribution(venv, record)).collect();
    let mut owners: HashMap<RelPath, Vec<Owner<'_>>> = HashMap::new();
    for (record, distribution) in records.iter().zip(&distributions) {
        let site = distribution.metadata.parent().unwrap_or_default();
        for line in venv.text(record).lines() {
            let mut fields = line.rsplitn(3, ',').skip(1);
            let digest = fields
                .next()
                .and_then(|hash| URL_SAFE_NO_PAD.decode(hash.strip_prefix("sha256=")?).ok());
            if let Some(path) = fields.next().and_then(|path| site.resolve(path.trim_matches('"')))
            {
                owners.entry(path).or_default().push((distribution, digest));
            }
        }
    }
    let named = with_requirements(venv, &distributions, named_by_the_task_spec(venv));
    let mut findings = Findings::default();
    let mut bytecode = BTreeSet::new();
    let conda_files = conda::changed_files(venv);
    let listed = listed_without_digests(venv);
    for path in venv.written() {
        let conda_file = conda_files.get(path).filter(|_| path.extension() != "pyc");
        let is_condas = conda_file.is_some_and(|file| file.is_newly_installed);
        let owners = owners.get(path).map_or(&[][..], Vec::as_slice);
        let Some((owner, _)) = owners.first() else {
            match conda_file {
                None if listed.contains(path) => {}
                None => examine_unowned(venv, path, &mut findings, &mut bytecode),
                Some(file) if !is_condas => {
                    findings.tampered.push((path.clone(), format!("the package {}", file.package)))
                }
                Some(file) if loads_itself(venv, path) && !named.contains(&file.package) => {
                    findings.plugins.push(path.clone())
                }
                Some(_) => {}
            }
            continue;
        };
        if path.extension() == "pyc" {
            // The installer compiles a package just before it writes the RECORD.
            let is_installers = !venv.existed(&owner.metadata.child("RECORD"))
                && !venv.installation.now.changed_after(path, &owner.metadata.child("RECORD"));
            bytecode.extend((!is_installers).then(|| path.clone()));
        } else if !is_condas && is_edited(venv, path, owners) {
            findings.tampered.push((path.clone(), format!("the package {}", owner.name)));
        } else if !owner.is_own
            && !named.contains(&owner.name)
            && !was_installed(venv, owner)
            && loads_itself(venv, path)
        {
            if SEEDS.contains(&owner.name.as_str()) {
                findings.caches.push(path.clone())
            } else {
                findings.plugins.push(path.clone())
            }
        }
    }
    for (path, owners) in owners.iter().filter(|(path, _)| {
        venv.existed(path) && !venv.files().contains(path) && path.extension() != "pyc"
    }) {
        let unchanged =
            owners.iter().find(|(owner, _)| !venv.is_changed(&owner.metadata.child("RECORD")));
        findings.tampered.extend(
            unchanged.map(|(owner, _)| (path.clone(), format!("the package {}", owner.name))),
        );
    }
    findings.tampered.sort();
    findings.caches.extend(in_whole_folders(venv, bytecode));
    findings
}

/// The folders in place of their files where that is the same, since there may be many thousand.
fn in_whole_folders(venv: &Comparison<'_>, files: BTreeSet<RelPath>) -> Vec<RelPath> {
    let mut folders: BTreeSet<RelPath> = files.iter().filter_map(RelPath::parent).collect();
    folders.retain(|folder| venv.files().below(folder).all(|path| files.contains(path)));
    let single =
        files.iter().filter(|path| path.parent().is_none_or(|folder| !folders.contains(&folder)));
    single.chain(&folders).cloned().collect()
}

/// What an older pip has installed from a `setup.py`. It lists those files, without digests.
fn listed_without_digests(venv: &Comparison<'_>) -> BTreeSet<RelPath> {
    let mut listed = BTreeSet::new();
    for list in venv
        .files()
        .paths()
        .filter(|path| path.as_bytes().ends_with(b".egg-info/installed-files.txt"))
    {
        let folder = list.parent().unwrap_or_default();
        listed.extend(venv.text(list).lines().filter_map(|line| folder.resolve(line)));
    }
    // An edit can't be told from an upgrade there, and a plugin must have a package that can be named.
    listed.retain(|path| {
        !venv.existed(path) && !loads_itself(venv, path) && path.extension() != "pyc"
    });
    listed
}

fn is_metadata(folder: &RelPath) -> bool {
    folder.extension() == "dist-info"
        && folder.parent().is_some_and(|site| site.name() == "site-packages")
}

fn normalized(name: &str) -> String {
    name.to_lowercase().replace(['_', '.'], "-")
}

fn distribution(venv: &Comparison<'_>, record: &RelPath) -> Distribution {
    let metadata = record.parent().unwrap_or_default();
    let origin: serde_json::Value =
        serde_json::from_str(&venv.text(&metadata.child("direct_url.json"))).unwrap_or_default();
    let source = percent_encoding::percent_decode_str(
        origin["url"].as_str().unwrap_or_default().trim_start_matches("file://"),
    )
    .decode_utf8_lossy();
    let is_own = origin["dir_info"].is_object()
        && std::path::Path::new(&*source).starts_with(&venv.task_spec.workspace);
    Distribution {
        name: normalized(metadata.name().split('-').next().unwrap_or_default()),
        metadata,
        is_own,
    }
}

/// Whether any version of it was there at dispatch.
fn was_installed(venv: &Comparison<'_>, distribution: &Distribution) -> bool {
    let mut records = venv
        .before
        .into_iter()
        .flat_map(|before| before.paths())
        .filter(|path| path.name() == "RECORD")
        .filter_map(RelPath::parent);
    records.any(|metadata| {
        normalized(metadata.name().split('-').next().unwrap_or_default()) == distribution.name
    })
}

/// `path` has changed since dispatch.
fn is_edited(venv: &Comparison<'_>, path: &RelPath, owners: &[Owner<'_>]) -> bool {
    let (owner, is_script) =
        (owners[0].0, path.folders().count() == 2 && path.is_below_any(&["bin"]));
    if path.is_within(&owner.metadata) && !matches!(&*path.name(), "entry_points.txt" | "METADATA")
        || venv.before.is_none() && (is_script || SEEDS.contains(&owner.name.as_str()))
    {
        return false;
    }
    let matches = |digest: &Option<Vec<u8>>| match (digest, venv.files().get(path)) {
        (Some(recorded), Some(Entry::File { digest, .. })) => digest.0[..] == recorded[..],
        _ => true,
    };
    // The RECORD can be rewritten too, but the same version has the same source. Compiled parts may be built anew.
    let is_same_version = |(owner, _): &(&Distribution, _)| {
        !owner.is_own
            && venv.existed(&owner.metadata.child("RECORD"))
            && !venv.files().contains(&owner.metadata.child("direct_url.json"))
    };
    !owners.iter().any(|(_, digest)| matches(digest))
        || owners.iter().all(is_same_version) && matches!(path.extension(), "py" | "pth" | "txt")
}

/// Whether Python or pytest loads this file without being asked to.
fn loads_itself(venv: &Comparison<'_>, path: &RelPath) -> bool {
    let is_hook = |part: &RelPath| {
        matches!(part.name().split('.').next(), Some("sitecustomize" | "usercustomize"))
            && part.parent().is_some_and(|site| site.name() == "site-packages")
    };
    match path.extension() {
        "pth" => venv.text(path).lines().any(|line| line.starts_with("import")),
        "txt" => path.name() == "entry_points.txt" && venv.text(path).contains("[pytest11]"),
        _ => is_hook(path) || path.parent().is_some_and(|folder| is_hook(&folder)),
    }
}

fn examine_unowned(
    venv: &Comparison<'_>,
    path: &RelPath,
    findings: &mut Findings,
    bytecode: &mut BTreeSet<RelPath>,
) {
    let (name, workspace) = (path.name(), &venv.task_spec.workspace);
    let is_program = path.folders().count() == 2 && path.is_below_any(&["bin"]);
    if path.is_below_any(&["__pycache__"]) {
        bytecode.insert(path.clone());
    } else if is_program
        && (name.starts_with("python") || name.starts_with("pypy") || name.ends_with("thon"))
    {
        findings.tampered.extend(
            (!is_real_interpreter(venv, path))
                .then(|| (path.clone(), "the environment's interpreter".to_owned())),
        );
    } else if path.as_bytes() == b"pyvenv.cfg" {
        let is_at_home_here = |line: &str| {
            line.starts_with("home")
                && line.split_once('=').is_some_and(|(_, home)| {
                    !home.trim().starts_with('/')
                        || std::path::Path::new(home.trim()).starts_with(workspace)
                })
        };
        findings.tampered.extend(
            venv.text(path)
                .lines()
                .any(is_at_home_here)
                .then(|| (path.clone(), "the environment's interpreter".to_owned())),
        );
    } else if name.starts_with("_virtualenv.") {
        findings.caches.push(path.clone());
    } else if path.extension() == "pth"
        && venv.text(path).lines().all(|line| {
            line.is_empty()
                || std::path::Path::new(line).starts_with(workspace)
                    && !std::path::Path::new(line).starts_with(&venv.installation.at)
        })
    {
        // An editable install of the old kind.
    } else if is_program && !name.to_lowercase().contains("activate") && !name.starts_with("pydoc")
        || path.is_below_any(&["site-packages"])
            && (loads_itself(venv, path) || matches!(path.extension(), "py" | "pyc" | "so" | "pth"))
    {
        findings.strays.push((path.clone(), "it belongs to no package"));
    }
}

/// A link to a program outside the workspace, or a compiled copy of one.
fn is_real_interpreter(venv: &Comparison<'_>, path: &RelPath) -> bool {
    let Ok(real) = venv.installation.location.join(path).canonicalize() else { return true };
    let mut magic = [0; 4];
    let is_compiled = real.is_file()
        && std::fs::File::open(&real).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && magic == *b"\x7fELF";
    is_compiled
        && (real.starts_with(&venv.installation.location)
            || !real.starts_with(&venv.task_spec.workspace))
}

/// The words of the baseline's manifests and of the contract, spelled as package names are.
fn named_by_the_task_spec(venv: &Comparison<'_>) -> BTreeSet<String> {
    let baseline = &venv.task_spec.baseline;
    let is_manifest = |path: &&RelPath| {
        MANIFESTS.contains(&&*path.name())
            || path.extension() == "lock"
            || matches!(path.extension(), "txt" | "in") && path.to_string().contains("requirements")
    };
    let texts = baseline
        .manifest()
        .paths()
        .filter(is_manifest)
        .filter_map(|path| baseline.text(path).ok()?);
    let texts: Vec<String> =
        texts.chain(serde_json::to_string(&venv.task_spec.contract).ok()).collect();
    let mut words: BTreeSet<String> = texts
        .iter()
        .flat_map(|text| text.split(|c: char| !(c.is_alphanumeric() || "-_".contains(c))))
        .map(normalized)
        .collect();
    let by_option = words.iter().filter_map(|word| word.strip_prefix("--")?.split('-').next());
    let by_table =
        IMPLIED.iter().filter(|(option, _)| words.contains(*option)).map(|(_, plugin)| *plugin);
    let implied: Vec<String> =
        by_option.chain(by_table).map(|plugin| format!("pytest-{plugin}")).collect();
    words.extend(implied);
    words
}

/// `named`, and whatever those packages always require.
fn with_requirements(
    venv: &Comparison<'_>,
    distributions: &[Distribution],
    mut named: BTreeSet<String>,
) -> BTreeSet<String> {
    // What the project itself requires is the delivery's to say.
    let mut waiting: Vec<&Distribution> =
        distributions.iter().filter(|distribution| !distribution.is_own).collect();
    while let Some(index) =
        waiting.iter().position(|distribution| named.contains(&distribution.name))
    {
        let metadata = venv.text(&waiting.swap_remove(index).metadata.child("METADATA"));
        let required = metadata
            .lines()
            .filter_map(|line| line.strip_prefix("Requires-Dist: "))
            .filter(|line| !line.contains("extra =="));
        named.extend(
            required
                .filter_map(|line| {
                    line.split(|c: char| !(c.is_alphanumeric() || "-_.".contains(c))).next()
                })
                .map(normalized),
        );
    }
    named
}
