use crate::support::*;
use std::process::Stdio;

const TASKS: usize = 16;

/// Each service tells its task's name, and no command goes on until all sixteen are listening.
fn sixteen_at_once(use_host_network: bool) {
    let world = World::with_jobs(TASKS);
    let signals = Project(world.path("signals"));
    signals.write("empty", "");
    let folder = signals.0.display();
    let submissions: Vec<_> = (0..TASKS)
        .map(|number| {
            let id = format!("task-{number}");
            let contract = format!(
                r#"
                sandbox = {{ read = ["{folder}"], network = {use_host_network} }}
                [integration]
                command = "until [ -e {folder}/go ]; do sleep 0.2; done; curl -sS localhost:$PORT_WEB/name.txt | grep -x {id}"
                timeout = "5m"
                services.web.command = "setsid sleep 900 & touch /tmp/litter; python3 -m http.server --bind 127.0.0.1 $PORT_WEB"
                services.web.ready = "/name.txt"
                "#
            );
            let project = world.project(&id, &contract);
            world.dispatch(&id);
            project.write("name.txt", &id);
            world.command(GATE).args(["submit", &id]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
        })
        .collect();
    let count = |start: &str| {
        world.sandboxed_processes().iter().filter(|line| line.starts_with(start)).count()
    };
    eventually("every service listens", || {
        (0..TASKS).all(|number| {
            world.sandboxed_processes().iter().any(|line| {
                line.starts_with("/bin/sh\0-c\0until")
                    && line.ends_with(&format!("task-{number}\0"))
            })
        })
    });
    assert_eq!(count("python3\0-m\0http.server"), TASKS);
    signals.write("go", "");
    for submission in submissions {
        Ran::from(submission.wait_with_output().unwrap()).exits(0).says("verified");
    }
    world.assert_nothing_is_left();
}

#[test]
fn sixteen_services_listen_at_once_on_their_own_networks() {
    sixteen_at_once(false);
}

#[test]
fn sixteen_services_listen_at_once_on_the_hosts_network() {
    sixteen_at_once(true);
}
