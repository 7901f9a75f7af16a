//! An environment that the project's tool keeps outside the workspace. `scripts/test-versions manager` has the real
//! tools make theirs.

use crate::support::*;

/// Poetry's name for the environment of the project in this folder.
const POETRYS_NAME: &str = "python3 -c 'import base64, hashlib, os
print(\"calc-%s-py3\" % base64.urlsafe_b64encode(hashlib.sha256(os.getcwdb()).digest()).decode()[:8])'";

fn gate(world: &World, line: &str) -> Ran {
    let mut command = world.command(GATE);
    command.env("XDG_CACHE_HOME", world.path("cache")).env("XDG_DATA_HOME", world.path("data"));
    run(command.env_remove("VIRTUAL_ENV").env_remove("CONDA_PREFIX").args(line.split(' ')))
}

/// Makes an environment with the package `rates`, and moves it to `place`, which is a word of the shell.
fn install(project: &Project, folder: &str, place: &str) {
    let scripts = repository().join("gate-selftests/bases/python");
    project.shell(&format!(
        "cd {folder}; sh '{0}/make-venv.sh'; sh '{0}/install.sh' rates 1 rates.py 'VAT = 20'
         place={place}; mkdir -p \"${{place%/*}}\"; mv .venv \"$place\"",
        scripts.display()
    ));
}

#[test]
fn a_suite_gets_poetrys_environment_and_may_not_edit_it() {
    let world = World::new();
    let contract = "retries.L3 = 9\n[tests]\nrunner = 'pytest'\ndir = 'api'\n";
    let project = world.project("calc", contract);
    project.write("api/pyproject.toml", "[tool.poetry]\n").write("api/calc.py", WRONG).write(
        "api/test_calc.py",
        "import calc, rates\ndef test_vat():\n    assert calc.double(rates.VAT) == 40\n",
    );
    install(&project, "api", &format!("../../cache/pypoetry/virtualenvs/$({POETRYS_NAME})"));
    gate(&world, "dispatch calc --workspace calc --wait").exits(0).says("0 passed, 1 failed");

    let rates = "../cache/pypoetry/virtualenvs/*/lib/*/site-packages/rates.py";
    project.write("notes.txt", "").shell(&format!("sed -i s/20/38/ {rates}"));
    gate(&world, "submit calc").exits(1).says("package-edited").says("the package rates");

    // An environment that the work makes does not take its place.
    project.shell(&format!("sed -i s/38/20/ {rates}; python3 -m venv --without-pip api/.venv"));
    project.write("api/calc.py", RIGHT);
    gate(&world, "submit calc").exits(0).says("1 passed");
}

#[test]
fn a_file_of_the_project_chooses_only_among_its_own_environments() {
    let world = World::without_runner();
    let project = world.python_project("calc");
    project.write("calc.py", RIGHT).write(".gitignore", ".pdm-python\n");
    project.write("tests/conftest.py", "import rates\n").commit();
    project.write("calc.py", &format!("{RIGHT}\n"));
    for (place, status) in [("data/pdm/venvs/calc-12345678-3", 0), ("private/calc-12345678-3", 3)] {
        let place = world.path(place).display().to_string();
        install(&project, ".", &place);
        project.write(".pdm-python", &format!("{place}/bin/python"));
        gate(&world, "check --workspace calc").exits(status);
    }
}
