//! Clients on other machines, workers behind NATS, and attestations. Each "machine" has a state folder of its own.

mod attestations;
mod clients;
mod environments;
mod secrets;
mod uploads;
mod workers;

use crate::support::*;
use serde_json::{Value, json};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};

/// Below the range from which the kernel hands out ports, so that it is still free for a server that restarts.
fn free_port() -> u16 {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    let first = 20_000 + (std::process::id() % 100) as u16 * 100;
    let ports = std::iter::repeat_with(|| first + TAKEN.fetch_add(1, Ordering::Relaxed));
    ports.take(1000).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

/// Killed when it is dropped.
struct Daemon(Child);

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// A runner that listens on TCP.
struct Site {
    world: World,
    port: u16,
    options: Vec<String>,
    is_secure: bool,
}

impl Site {
    fn new(options: &str) -> Self {
        Self::start(World::without_runner(), options, false)
    }

    /// With a certificate made as the docs say.
    fn secure() -> Self {
        let world = World::without_runner();
        Project(world.path(""))
            .shell(&blocks("docs/remote.md", "sh")[0].replace("gate.example.com", "localhost"));
        Self::start(world, "--tls-cert gate.crt --tls-key gate.key", true)
    }

    fn start(world: World, options: &str, is_secure: bool) -> Self {
        let port = free_port();
        let options = format!("--listen 127.0.0.1:{port} {options}")
            .split_whitespace()
            .map(str::to_owned)
            .collect();
        let mut site = Self { world, port, options, is_secure };
        site.start_runner();
        site
    }

    fn start_runner(&mut self) {
        self.world.start_runner_by(self.world.command(RUNNER).args(&self.options));
        eventually("the runner listens", || TcpStream::connect(("127.0.0.1", self.port)).is_ok());
    }

    /// On the client's machine.
    fn command(&self, program: &str) -> Command {
        let (mut command, scheme) =
            (self.world.command(program), if self.is_secure { "https" } else { "http" });
        command
            .env("GATE_HOME", self.world.path("client"))
            .env("GATE_TOKEN", self.world.admin_token());
        command.env("GATE_ADDR", format!("{scheme}://localhost:{}", self.port));
        command.envs(self.is_secure.then(|| ("GATE_CA", self.world.path("gate.crt"))));
        command
    }

    fn gate(&self, line: &str) -> Ran {
        run(self.command(GATE).args(line.split(' ')))
    }

    /// Returns the task's token.
    fn dispatch(&self, name: &str) -> String {
        let task = self.gate(&format!("dispatch {name} --workspace {name} --json")).exits(0).json();
        task["task_token"].as_str().unwrap().to_owned()
    }
}
