use gate_sandbox::*;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

const LONG: Duration = Duration::from_secs(60);

fn sandbox() -> (Scratch, Sandbox) {
    let scratch = Scratch::new_in(&std::env::temp_dir()).unwrap();
    let sandbox = Sandbox::probe(scratch.path(), &Confinement::default()).unwrap();
    (scratch, sandbox)
}

fn shell(script: &str) -> Job<'static> {
    Job {
        argv: ["/bin/sh", "-c", script].map(Into::into).into(),
        directory: "/".into(),
        environment: [("PATH".into(), "/usr/bin:/bin".into())].into(),
        view: View::default(),
        network: Network::Private,
        limits: Limits::default(),
        report: ReportChannel::None,
        as_nobody: false,
    }
}

fn run(sandbox: &Sandbox, job: &Job) -> Finished {
    sandbox.run(job, LONG, &Cancel::default()).unwrap()
}

fn folder(parent: &Path, name: &str, files: &[(&str, &str)]) -> PathBuf {
    for (path, content) in files {
        let path = parent.join(name).join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    parent.join(name)
}

fn is_running(marker: &str) -> bool {
    let command_lines = fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|entry| fs::read(entry.path().join("cmdline")).ok());
    command_lines.into_iter().any(|line| String::from_utf8_lossy(&line).contains(marker))
}

#[test]
fn layers_stack_and_writes_stay_out_of_them_with_overlays_and_with_copies() {
    let (scratch, probed) = sandbox();
    let low = folder(
        scratch.path(),
        "low",
        &[("kept", "1"), ("replaced", "old"), ("gone/file", ""), ("doomed", "")],
    );
    let high = folder(scratch.path(), "high", &[("replaced", "new")]);
    for sandbox in [probed.clone(), probed.with_copies()] {
        let layers = vec![
            Layer::Files(low.clone()),
            Layer::Without(vec!["gone".into()]),
            Layer::Files(high.clone()),
        ];
        let mut job = shell("cd /w; ls; cat replaced; echo 2 > kept; rm doomed; echo 3 > made");
        job.view.stacks =
            vec![Stack { at: "/w".into(), layers, keep_writes: true, is_large: false }];
        let first = run(&sandbox, &job);
        assert_eq!(first.output.text(), "doomed\nkept\nreplaced\nnew");
        let mut written = first.writes[0].paths().unwrap();
        written.sort();
        assert_eq!(written, ["doomed", "kept", "made"].map(PathBuf::from));
        assert_eq!(fs::read_to_string(low.join("kept")).unwrap(), "1");

        let mut next = shell("cd /w; ls; cat kept made");
        next.view.stacks = vec![first.writes[0].stack().clone()];
        drop(first);
        assert_eq!(run(&sandbox, &next).output.text(), "kept\nmade\nreplaced\n2\n3\n");
    }
}

#[test]
fn an_overlay_takes_any_name_and_what_it_throws_away_counts_as_memory() {
    let (scratch, sandbox) = sandbox();
    assert!(sandbox.has_overlays());
    let layers = vec![Layer::Files(folder(scratch.path(), r"a,b:c\d", &[("file", "text")]))];
    let mut job = shell("cat /w/file; head -c 40M /dev/zero > /w/big; sleep 50");
    job.view.stacks = vec![Stack { at: "/w".into(), layers, keep_writes: false, is_large: true }];
    job.limits.memory = 16 << 20;
    let finished = run(&sandbox, &job);
    assert_eq!((finished.end, &*finished.output.text()), (End::Over(Limit::Memory), "text"));
}

#[test]
fn a_short_temporary_folder_goes_with_its_command_or_after_a_crash() {
    let (scratch, [_, sandbox]) = both_isolations();
    let print_it = || {
        let finished = run(&sandbox, &shell("touch $TMPDIR/file && printf %s $TMPDIR"));
        PathBuf::from(finished.output.text())
    };
    let temporary = print_it();
    assert!(temporary.parent() == Some(Path::new("/tmp")) && !temporary.exists());

    let name = temporary.file_name().unwrap().to_str().unwrap().replace('.', "-");
    let state = folder(scratch.path(), "state", &[(&format!("{name}/left"), "")]);
    fs::create_dir(&temporary).unwrap();
    let _reclaimed = Scratch::reclaim(&state).unwrap();
    assert!(!temporary.exists());
}

#[test]
fn only_what_is_shown_is_in_sight() {
    let (scratch, sandbox) = sandbox();
    let shown = folder(scratch.path(), "shown", &[("open", "open"), ("private/secret", "secret")]);
    let other = folder(scratch.path(), "other", &[("secret", "secret")]);
    let (a, b) = (shown.display(), other.display());
    let mut job = shell(&format!(
        "cat {a}/open {a}/private/secret {b}/secret 2>/dev/null; touch {a}/new 2>/dev/null; echo \" $HOME.\""
    ));
    job.view.hidden = vec![shown.join("private")];
    job.view.shown = vec![shown.clone()];
    assert_eq!(run(&sandbox, &job).output.text(), "open .\n");
    assert!(!shown.join("new").exists());
}

#[test]
fn a_failing_command_and_a_failing_sandbox_are_told_apart() {
    let (_scratch, sandbox) = sandbox();
    assert_eq!(run(&sandbox, &shell("echo 'bwrap: no' >&2; exit 1")).end, End::Exited(1));
    let job = Job { directory: "/no/such/folder".into(), ..shell("true") };
    assert!(matches!(sandbox.run(&job, LONG, &Cancel::default()), Err(SandboxError::Setup(_))));
}

#[test]
fn a_timeout_holds_against_a_trap_and_ends_every_process() {
    let (_scratch, sandbox) = sandbox();
    let job = shell("trap 'exit 0' TERM; setsid sleep 91.0001 & sleep 91.0001 & wait");
    assert_eq!(
        sandbox.run(&job, Duration::from_millis(300), &Cancel::default()).unwrap().end,
        End::TimedOut
    );
    assert!(!is_running("91.0001"));
}

#[test]
fn a_child_that_is_left_running_is_ended_with_the_command() {
    let (_scratch, sandbox) = sandbox();
    assert_eq!(run(&sandbox, &shell("setsid sleep 91.0002 & echo done")).end, End::Exited(0));
    assert!(!is_running("91.0002"));
}

#[test]
fn cancelling_ends_the_command() {
    let (_scratch, sandbox) = sandbox();
    let cancel = Cancel::default();
    let running = sandbox.start(&shell("sleep 91.0003")).unwrap();
    cancel.cancel();
    assert!(matches!(running.wait(LONG, &cancel), Err(SandboxError::Cancelled)));
    assert!(!is_running("91.0003"));
}

#[test]
fn long_output_keeps_its_start_and_its_end() {
    let (_scratch, sandbox) = sandbox();
    let output = run(&sandbox, &shell(r"seq 1 1999999; printf '\033[1;31m2000000\033[m'")).output;
    assert!(output.text().starts_with("1\n2\n") && output.text().len() < 2 << 20);
    assert_eq!(output.last_lines(2), "1999999\n2000000");
}

fn both_isolations() -> (Scratch, [Sandbox; 2]) {
    let (scratch, namespace) = sandbox();
    let process = Sandbox::probe(
        scratch.path(),
        &Confinement { isolation: Isolation::Process, cgroups: Vec::new() },
    )
    .unwrap();
    (scratch, [namespace, process])
}

fn assert_each_limit_holds(sandbox: &Sandbox, scratch: &Path) {
    let limits = Limits { memory: 64 << 20, processes: 40, output: 8 << 20, disk: 16 << 20 };
    let stack = Stack {
        at: "/w".into(),
        layers: vec![Layer::Files(folder(scratch, "w", &[("a", "")]))],
        keep_writes: true,
        is_large: false,
    };
    for (script, limit) in [
        ("python3 -c 'import time; x = b\"x\" * 120_000_000; time.sleep(50)'", Limit::Memory),
        ("for n in $(seq 100); do setsid sleep 91.0004 & done; wait", Limit::Processes),
        ("head -c 20M /dev/zero", Limit::Output),
        ("head -c 40M /dev/zero > big; true", Limit::Disk),
        (
            "for n in 1 2 3; do head -c 9M /dev/zero > ${TMPDIR:-/tmp}/$n; done; sleep 50",
            Limit::Disk,
        ),
    ] {
        let job = Job {
            limits,
            directory: "/w".into(),
            view: View { stacks: vec![stack.clone()], ..View::default() },
            ..shell(script)
        };
        assert_eq!(run(sandbox, &job).end, End::Over(limit), "{script}");
    }
    assert!(!is_running("91.0004"));
}

#[test]
fn a_command_that_goes_over_a_limit_is_ended() {
    let (scratch, sandboxes) = both_isolations();
    sandboxes.iter().for_each(|sandbox| assert_each_limit_holds(sandbox, scratch.path()));
}

#[test]
#[ignore = "needs cgroups to create others beneath, named in GATE_CGROUP"]
fn a_cgroup_holds_the_line_between_samples() {
    let scratch = Scratch::new_in(&std::env::temp_dir()).unwrap();
    let cgroups: Vec<PathBuf> =
        std::env::split_paths(&std::env::var_os("GATE_CGROUP").unwrap()).collect();
    let sandbox = Sandbox::probe(
        scratch.path(),
        &Confinement { cgroups: cgroups.clone(), ..Confinement::default() },
    )
    .unwrap();
    let job = Job {
        limits: Limits { processes: 10, ..Limits::default() },
        ..shell("for n in $(seq 20); do sleep 1 & echo $n; done")
    };
    let finished = run(&sandbox, &job);
    assert_eq!(finished.end, End::Over(Limit::Processes));
    assert!(!finished.output.text().contains("11"));
    assert_each_limit_holds(&sandbox, scratch.path());
    let groups = cgroups.iter().flat_map(|parent| fs::read_dir(parent).unwrap().flatten());
    assert_eq!(groups.filter(|group| group.path().is_dir()).count(), 0);
}

#[test]
fn process_isolation_works_in_a_copy_and_sweeps_every_child() {
    let (scratch, [_, sandbox]) = both_isolations();
    let live = folder(scratch.path(), "live", &[("file", "live")]);
    let frozen = folder(scratch.path(), "frozen", &[("file", "frozen")]);
    let place = live.display();
    let mut job = shell(&format!(
        "(setsid sleep 91.0005 &); cat {place}/file; echo 1 > made; echo \" $PWD\"; cat $(echo {} | rev) 2>/dev/null; exit 3",
        format!("{place}/file").chars().rev().collect::<String>()
    ));
    job.view.stacks = vec![Stack {
        at: live.clone(),
        layers: vec![Layer::Files(frozen)],
        keep_writes: true,
        is_large: false,
    }];
    job.directory = live.clone();
    let finished = run(&sandbox, &job);
    let unguarded = if has_landlock() { "" } else { "live" };
    assert_eq!(
        (finished.end, finished.output.text()),
        (End::Exited(3), format!("frozen {place}\n{unguarded}"))
    );
    assert_eq!(finished.writes[0].paths().unwrap(), [PathBuf::from("made")]);
    assert!(!live.join("made").exists() && !is_running("91.0005"));
}

#[test]
fn a_shared_loopback_is_reached_from_its_own_network_only() {
    let (_scratch, sandbox) = sandbox();
    let (ours, other) =
        (Loopback::new(&sandbox).unwrap().unwrap(), Loopback::new(&sandbox).unwrap().unwrap());
    let serve = "python3 -c 'import socket\ns = socket.create_server((\"127.0.0.1\", 20000))\nwhile True: s.accept()[0].send(b\"hi\")'";
    let mut server =
        sandbox.start(&Job { network: Network::Shared(&ours), ..shell(serve) }).unwrap();
    let mut stream = loop {
        assert!(!server.has_ended_within(Duration::from_millis(20)));
        if let Some(stream) = Network::Shared(&ours).connect(20000).unwrap() {
            break stream;
        }
    };
    let mut greeting = String::new();
    stream.read_to_string(&mut greeting).unwrap();
    assert_eq!(greeting, "hi");
    assert!(Network::Shared(&other).connect(20000).unwrap().is_none());
    assert_eq!(server.stop().unwrap().end, End::Stopped);
}

#[test]
fn a_leased_host_port_is_not_leased_again() {
    let (first, second) =
        (Network::Host.lease_ports(2, &[]).unwrap(), Network::Host.lease_ports(2, &[]).unwrap());
    assert!(first.iter().all(|a| second.iter().all(|b| a.number != b.number)));
}
