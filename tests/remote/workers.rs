use super::*;
use gate_api::v1;
use gate_checks::{Envelope, PublicKey, SecretKey};
use rustix::process::Signal;
use std::fs::File;
use tokio_stream::StreamExt;

const PASSWORD: &str = "p@ss/w=";
const RESULT: &str = "application/vnd.gate.result+json";

struct Fleet {
    workers: Vec<Daemon>,
    site: Site,
    nats: Option<Daemon>,
    nats_port: u16,
}

fn url(port: u16) -> String {
    format!("nats://gate:p%40ss%2Fw=@127.0.0.1:{port}")
}

impl Fleet {
    fn new(workers: usize, lease: &str) -> Self {
        let nats_port = free_port();
        let site = Site::new(&format!("--nats {} --lease {lease}", url(nats_port)));
        let mut fleet = Self { workers: Vec::new(), site, nats: None, nats_port };
        fleet.start_nats();
        (0..workers).for_each(|_| fleet.start_worker());
        fleet
    }

    fn spawn(&self, command: &mut Command, log: &str) -> Daemon {
        let log =
            File::options().create(true).append(true).open(self.site.world.path(log)).unwrap();
        Daemon(command.stderr(log).spawn().expect("scripts/test installs nats-server"))
    }

    fn start_nats(&mut self) {
        let mut server = self.site.world.command("nats-server");
        // Debian has it in sbin.
        server.env("PATH", format!("{}:/usr/sbin", tool_path()));
        server.args([
            "--addr",
            "127.0.0.1",
            "--jetstream",
            "--store_dir",
            "nats",
            "--port",
            &self.nats_port.to_string(),
        ]);
        self.nats =
            Some(self.spawn(server.args(["--user", "gate", "--pass", PASSWORD]), "nats.log"));
        eventually("NATS listens", || TcpStream::connect(("127.0.0.1", self.nats_port)).is_ok());
    }

    fn start_worker(&mut self) {
        let name = format!("w{}", self.workers.len());
        self.site.gate(&format!("worker add {name}")).exits(0);
        let mut worker = self.site.world.command(RUNNER);
        worker.args([
            "worker",
            "--jobs",
            "1",
            "--key",
            &format!("{name}.key"),
            "--nats",
            &url(self.nats_port),
        ]);
        self.workers
            .push(self.spawn(worker.env("GATE_HOME", self.site.world.path(&name)), "workers.log"));
    }

    fn waiting_task(&self, name: &str) -> Project {
        let project =
            self.site.world.project(name, &waiting_contract(&self.site.world.path("signals")));
        self.site.dispatch(name);
        project.write("notes.txt", name);
        self.site.gate(&format!("submit {name} --no-wait")).exits(0);
        project
    }

    fn waiting_commands(&self) -> usize {
        self.site
            .world
            .sandboxed_processes()
            .iter()
            .filter(|line| line.starts_with("/bin/sh\0-c\0until"))
            .count()
    }

    fn count(&self, state: &str) -> usize {
        self.site.gate(&format!("list --state {state} --limit 1000 --json")).json()["tasks"]
            .as_array()
            .unwrap()
            .len()
    }

    fn self_test(&self, options: &str) {
        print!("{}", self.site.gate(&format!("selftest --remote{options}")).exits(0).stdout);
    }
}

#[test]
fn runs_wait_for_a_worker_and_the_doctor_and_the_board_show_who_is_there() {
    let mut fleet = Fleet::new(0, "30s");
    fleet.waiting_task("one");
    fleet.site.gate("doctor").exits(3).says("none is up");
    assert_eq!(fleet.site.world.state("one"), "submitted");
    fleet.start_worker();
    eventually("the doctor is content", || fleet.site.gate("doctor").code == 0);
    fleet.site.gate("doctor").says("w0");
    let url = fleet.site.world.gate("ui --json").json()["url"].as_str().unwrap().to_owned();
    run(fleet.site.world.command("curl").args(["--silent", "--noproxy", "*", &url]))
        .says("1 up, through NATS")
        .says("w0");

    fleet.site.world.await_the_waiting_command();
    fleet.site.gate("cancel one").exits(0);
    eventually("the worker has ended the run", || fleet.waiting_commands() == 0);

    // A client on the runner's own machine needs no upload.
    let project = fleet.site.world.python_project("calc");
    project.write(".gitignore", ".env\n").write(".env", "PASSWORD=hunter2");
    fleet.site.world.dispatch("calc");
    project.write("calc.py", RIGHT);
    assert_eq!(fleet.site.world.gate("submit calc --json").exits(0).json()["worker"], "w0");
    fleet.site.gate("logs calc").says("2 passed");
    fleet.site.gate("attest get calc").exits(0);
    project.shell("! grep -rq hunter2 ../nats ../w0");
}

#[test]
fn a_stopped_worker_hands_its_run_back_and_one_that_lacks_a_folder_says_so() {
    // So long that only handing it back can move the run.
    let mut fleet = Fleet::new(1, "1h");
    fleet.waiting_task("one");
    fleet.site.world.await_the_waiting_command();
    let worker = &mut fleet.workers[0].0;
    rustix::process::kill_process(rustix::process::Pid::from_child(worker), Signal::TERM).unwrap();
    assert_eq!(worker.wait().unwrap().code(), Some(0));
    eventually("the run has ended", || fleet.waiting_commands() == 0);

    let signals = Project(fleet.site.world.path("signals"));
    std::fs::remove_dir(&signals.0).unwrap();
    fleet.start_worker();
    let attempts = || fleet.site.gate("status one --json").json()["attempts"].clone();
    eventually("the other worker has answered", || attempts()[0].is_object());
    assert_eq!([&attempts()[0]["code"], &attempts()[0]["worker"]], ["tool-missing", "w1"]);
    signals.write("go", "");
    fleet.site.gate("submit one").exits(0);
}

#[test]
fn a_wrong_password_is_named_and_a_submission_says_why_it_waits() {
    let fleet = Fleet::new(0, "30s");
    let site = Site::new(&format!("--nats nats://gate:wrong@127.0.0.1:{}", fleet.nats_port));
    eventually("the doctor knows", || {
        site.gate("doctor").stdout.contains("authorization violation")
    });
    site.world.project("one", NOTES_CONTRACT);
    site.dispatch("one");
    site.gate("submit one --no-wait").exits(0).says("NATS is out of reach");
}

#[tokio::test]
async fn two_hundred_tasks_outlive_a_worker_nats_and_the_runner_and_each_attempt_has_one_verdict() {
    let mut fleet = Fleet::new(2, "2s");
    let signals = fleet.site.world.path("signals");
    let contract = waiting_contract(&signals).replace("done'", "done; grep -q right notes.txt'");
    let ids: Vec<String> = (0..200).map(|number| format!("task-{number}")).collect();
    let is_right = |number: usize| !number.is_multiple_of(4);
    for (number, id) in ids.iter().enumerate() {
        let project = fleet.site.world.project(id, &contract);
        fleet.site.dispatch(id);
        project.write(
            "notes.txt",
            &format!("{id} is {}", if is_right(number) { "right" } else { "wrong" }),
        );
        fleet.site.gate(&format!("submit {id} --no-wait")).exits(0);
    }
    eventually("both workers are in a run", || fleet.waiting_commands() >= 2);
    assert_eq!(fleet.count("submitted") + fleet.count("verifying"), 200);
    fleet.workers[0].0.kill().unwrap();
    fleet.start_worker();
    std::fs::write(signals.join("go"), "").unwrap();

    let await_verdicts =
        |fleet: &Fleet, count| eventually("more are verified", || fleet.count("verified") >= count);
    await_verdicts(&fleet, 20);
    fleet.nats = None;
    fleet.start_nats();
    await_verdicts(&fleet, 50);
    fleet.site.world.stop_runner(Signal::KILL);
    fleet.site.start_runner();
    await_verdicts(&fleet, 80);
    // Even the loss of all that NATS has stored.
    fleet.nats = None;
    std::fs::remove_dir_all(fleet.site.world.path("nats")).unwrap();
    fleet.start_nats();
    eventually("all are judged", || fleet.count("verified") + fleet.count("rejected") == 200);

    let mut client = fleet.site.world.client().await;
    for (number, id) in ids.iter().enumerate() {
        let task = client
            .get_task(v1::GetTaskRequest { task_id: id.clone(), wait: 0 })
            .await
            .unwrap()
            .into_inner()
            .task
            .unwrap();
        let expected =
            if is_right(number) { v1::TaskState::Verified } else { v1::TaskState::Rejected };
        assert_eq!((task.state(), task.attempt, task.attempts.len()), (expected, 1, 1), "{id}");
    }
    // A second verdict would overwrite the first, but not its event.
    for id in &ids {
        let _ = client
            .cancel_task(v1::CancelTaskRequest { task_id: id.clone(), ..Default::default() })
            .await;
        let events = fleet.site.gate(&format!("watch {id} --json")).stdout;
        let events = events.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        assert_eq!(events.filter(|event| event["verdict"].is_object()).count(), 1, "{id}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_forged_or_replayed_result_is_refused() {
    let mut fleet = Fleet::new(1, "2s");
    let (world, go) = (&fleet.site.world, fleet.site.world.path("signals/go"));
    let nats = async_nats::ConnectOptions::with_user_and_password("gate".into(), PASSWORD.into());
    let nats = nats.connect(format!("127.0.0.1:{}", fleet.nats_port)).await.unwrap();
    let (mut results, mut orders) = (
        nats.subscribe("*.results").await.unwrap(),
        nats.subscribe("*.runs.verify.*").await.unwrap(),
    );
    nats.flush().await.unwrap();
    fleet.waiting_task("honest");
    std::fs::write(&go, "").unwrap();
    eventually("it is verified", || world.state("honest") == "verified");
    std::fs::remove_file(&go).unwrap();
    fleet.waiting_task("victim");

    let key = SecretKey::from_pem(&world.read("w0.key")).unwrap();
    let open = |payload: &[u8], kind: &str, key: &PublicKey| {
        let envelope = serde_json::Deserializer::from_slice(payload)
            .into_iter::<Envelope>()
            .next()
            .unwrap()
            .unwrap();
        envelope.open::<Value>(kind, key).unwrap()
    };
    let (real, mut moved) = loop {
        let message = results.next().await.unwrap();
        let answer = open(&message.payload, RESULT, &key.public());
        if answer["run"]["attempt"] == 1 {
            break (message, answer);
        }
    };
    let runner = PublicKey::from_pem(&world.read("w0.key")).unwrap();
    while moved["run"]["task"] != "victim" {
        let order =
            open(&orders.next().await.unwrap().payload, "application/vnd.gate.order+json", &runner);
        moved["run"] = order["order"]["run"].clone();
    }
    let signed = |key: &SecretKey| json!(key.sign(RESULT, &moved).unwrap());
    let (stranger, mut disguised) =
        (signed(&SecretKey::generate().unwrap()), signed(&SecretKey::generate().unwrap()));
    disguised["signatures"][0]["keyid"] = key.public().id().into();
    for (payload, cause) in [
        (real.payload.to_vec(), "no such run awaits a result"),
        (moved.to_string().into(), "it is no DSSE envelope"),
        (stranger.to_string().into(), "no worker that this runner knows"),
        (disguised.to_string().into(), "no valid signature"),
        (signed(&key).to_string().into(), "its verdict is not that of this run"),
    ] {
        let refusals = || world.read("runner.log").matches(cause).count();
        let before = refusals();
        nats.request(real.subject.clone(), payload.into()).await.unwrap();
        eventually(cause, || refusals() > before);
    }

    fleet.site.gate("worker remove w0").exits(0);
    assert_eq!(fleet.workers[0].0.wait().unwrap().code(), Some(3));
    assert!(world.read("workers.log").contains("no longer knows this worker's key"));
    nats.request(real.subject, real.payload).await.unwrap();
    eventually("it is refused", || {
        world.read("runner.log").matches("no worker that this runner knows").count() > 1
    });
    let verdicts = |id: &str| {
        world.gate(&format!("status {id} --json")).json()["attempts"].as_array().unwrap().len()
    };
    assert!(world.state("victim") != "verified" && verdicts("honest") == 1);
}

#[test]
fn some_self_tests_give_the_same_verdicts_through_two_workers() {
    Fleet::new(2, "30s").self_test(
        " --filter resubmission/ --filter snapshot/ --filter jest/solved --filter installed-copy",
    );
}

/// `cargo test --test end_to_end -- --ignored --nocapture every_self_test`
#[test]
#[ignore = "it takes as long as the self-tests"]
fn every_self_test_gives_the_same_verdict_through_two_workers() {
    Fleet::new(2, "30s").self_test("");
}

#[test]
fn a_worker_gets_the_dispatchers_variables() {
    super::secrets::assert_a_variable_arrives_and_is_masked(&Fleet::new(1, "30s").site);
}
