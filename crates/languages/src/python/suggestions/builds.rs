//! The builds that make a project's compiled extensions anew.

use gate_ecosystem::{ProjectFolder, SuggestedBuild};
use gate_snapshot::{RelPath, Tree};
use gate_verdict::wording;

const INPUTS: &[&str] = &[
    "**/*.{c,cc,cpp,cxx,h,hh,hpp,inc,pyx,pxd,pxi,rs,tp,in}",
    "**/{setup.py,setup.cfg,pyproject.toml,Cargo.toml,Cargo.lock}",
];

pub(super) fn for_extensions(project: &ProjectFolder<'_>, _trouble: &str) -> Vec<SuggestedBuild> {
    let has_sources =
        |endings: &[&str]| project.files().any(|path| endings.contains(&path.extension()));
    let mut commands = Vec::new();
    if project.text("pyproject.toml").contains("maturin") {
        commands.push("maturin develop --offline --skip-install".to_owned());
    }
    if project.has("setup.py") && has_sources(&["c", "cc", "cpp", "pyx", "rs"]) {
        commands.push("python setup.py build_ext --inplace --force".to_owned());
    }
    // Installers such as uv build with a setuptools that the environment does not keep.
    let by_hand: Vec<String> =
        built_modules(project).iter().filter_map(|module| compile(project, module)).collect();
    if !by_hand.is_empty() {
        commands.push(by_hand.join(" && "));
    }
    let inputs: Vec<_> = INPUTS.iter().filter_map(|glob| glob.parse().ok()).collect();
    commands
        .into_iter()
        .map(|command| SuggestedBuild { inputs: inputs.clone(), ..SuggestedBuild::new(command) })
        .collect()
}

fn built_modules<'a>(project: &ProjectFolder<'a>) -> Vec<&'a RelPath> {
    let ignored = project.baseline.ignored().below(project.folder);
    ignored
        .filter(|path| path.extension() == "so" && !path.is_below_any(&["build", "target"]))
        .collect()
}

/// For a module that is made of the one C file beside it.
fn compile(project: &ProjectFolder<'_>, module: &RelPath) -> Option<String> {
    let stem = module.name().split('.').next()?.to_owned();
    let source = module.parent()?.child(format!("{stem}.c"));
    if !project.baseline.manifest().contains(&source) {
        return None;
    }
    let source = project.as_typed(&source);
    let ask = |what: &str| format!("\"$(python -c 'import sysconfig; print(sysconfig.{what})')\"");
    Some(format!(
        "cc -shared -fPIC -O2 -I{} {} -o {}{}",
        ask("get_path(\"include\")"),
        wording::shell_line([&source]),
        wording::shell_line([source.trim_end_matches(".c")]),
        ask("get_config_var(\"EXT_SUFFIX\")"),
    ))
}
