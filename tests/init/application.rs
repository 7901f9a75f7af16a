//! A web application with Django, migrations and PostgreSQL, and with React, vitest and eslint, gated from its root.

use crate::support::*;
use std::io::ErrorKind;
use std::net::TcpListener;

fn application(world: &World, port: u16) -> Project {
    let project = Project(world.path("notes"));
    project.write(
        "backend/.env",
        &format!("DATABASE_URL=postgres://notes:secret@localhost:{port}/notes\n"),
    );
    project.shell(&format!(
        "cp -r '{0}/tests/init/application/.' . && mv gitignore .gitignore && ln -s '{0}/.tools/node/node_modules' frontend/",
        repository().display()
    ));
    project
}

#[test]
fn each_part_is_judged_and_the_developers_database_is_left_alone() {
    let world = World::new();
    let own_database = TcpListener::bind("127.0.0.1:0").unwrap();
    let project = application(&world, own_database.local_addr().unwrap().port());
    world
        .gate("init --workspace notes")
        .exits(0)
        .says("backend: 2 passed, 0 failed")
        .says("frontend: 1 passed, 0 failed")
        .says("its own, empty postgres");
    assert!(!world.read("notes/gate.toml").contains("secret"));
    project.commit().shell(&format!(
        "git worktree add -q ../other && cp backend/.env ../other/backend/ && ln -s '{}/.tools/node/node_modules' ../other/frontend/",
        repository().display()
    ));

    // A test fails if it finds another run's rows.
    let other = Project(world.path("other"));
    for (name, work) in [("notes", &project), ("other", &other)] {
        world
            .gate(&format!("dispatch {name} --workspace {name} --contract {name}/gate.toml"))
            .exits(0);
        work.shell("echo '# Harmless.' >> backend/notes/views.py");
    }
    std::thread::scope(|scope| {
        scope.spawn(|| world.gate("submit other").exits(0).says("3 passed in 2 suites"));
        world.gate("submit notes").exits(0).says("3 passed in 2 suites");
    });

    project.shell(
        "git checkout -q . && printf '[retries]\\nL3 = 3\\n' | cat gate.toml - > ../patient.toml",
    );
    world.gate("dispatch bugs --workspace notes --contract patient.toml").exits(0);
    let bugs = [
        ("s/\"text\"/\"body\"/", "backend/notes/migrations/0001_initial.py", "does not exist"),
        ("s/status=201/status=200/", "backend/notes/views.py", "test_a_note_is_created"),
        ("s/notes.length/notes.size/", "frontend/src/Notes.js", "counts the notes"),
        ("s/return createElement/return makeElement/", "frontend/src/Notes.js", "no-undef"),
    ];
    for (edit, file, cause) in bugs {
        project.shell(&format!("git checkout -q . && sed -i '{edit}' {file}"));
        world.gate("submit bugs").exits(1).says(cause);
    }

    own_database.set_nonblocking(true).unwrap();
    assert_eq!(own_database.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}
