"""How throughput grows with workers, and where the runner's own ends."""

from __future__ import annotations

import json
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

from .harness import PROGRAMS, Figure, Row, Runner, medians, shell, unique

WAITING = "integration.command = 'sleep 1'"
INSTANT = "artifacts.paths = ['notes.txt']"
WORKER = [str(PROGRAMS / "gate-runner"), "worker", "--key", "worker.key", "--jobs"]
TASKS_FOR_A_WORKER = 20
BACKLOG = 2000
CLIENTS = 16
LONGER_THAN_A_PULL = 3


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def await_that(has_happened: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 600
    while not has_happened():
        if time.monotonic() > deadline:
            raise TimeoutError("the fleet makes no headway")
        time.sleep(0.02)


def processor_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class Fleet:
    def __init__(self, folder: Path, running: ExitStack) -> None:
        folder.mkdir()
        self.folder, self.monitor, nats, port = folder, free_port(), free_port(), free_port()
        self.runner = Runner(folder / "home")
        # With this lease, nothing is published twice while the runner is held up.
        self.runner.variables |= {"GATE_NATS": f"nats://127.0.0.1:{nats}", "GATE_LEASE": "1h"}
        self.runner.variables["GATE_LISTEN"] = f"127.0.0.1:{port}"
        server = f"nats-server --addr 127.0.0.1 --port {nats} --http_port {self.monitor} --jetstream --store_dir nats"
        self.nats = running.enter_context(self.daemon(server.split()))
        running.enter_context(self.runner)
        self.runner.gate("worker add worker", folder)
        self.remote = {"GATE_ADDR": f"http://127.0.0.1:{port}", "GATE_HOME": str(folder / "client")}
        self.remote["GATE_TOKEN"] = (folder / "home/admin.token").read_text()

    @contextmanager
    def daemon(self, command: list[str]) -> Iterator[subprocess.Popen[bytes]]:
        variables = {**os.environ, **self.runner.variables, "GATE_HOME": str(self.folder / "workers")}
        variables["PATH"] += ":/usr/sbin"
        with subprocess.Popen(command, cwd=self.folder, env=variables, stderr=subprocess.DEVNULL) as process:
            try:
                yield process
            finally:
                process.terminate()

    @contextmanager
    def workers(self, count: int) -> Iterator[None]:
        with ExitStack() as running:
            processes = [running.enter_context(self.daemon([*WORKER, "1"])) for _ in range(count)]
            await_that(lambda: self.workers_up() == count)
            yield
            for process in processes:
                process.terminate()

    def workers_up(self) -> int:
        listed = subprocess.check_output([PROGRAMS / "gate", "worker", "list", "--json"], env=self.remote)
        return len(json.loads(listed)["fleet"]["workers"])

    def queued(self, topic: str) -> int:
        connection = HTTPConnection("127.0.0.1", self.monitor)
        connection.request("GET", "/jsz?streams=1")
        streams = json.load(connection.getresponse())["account_details"][0]["stream_detail"]
        return sum(stream["state"]["messages"] for stream in streams if stream["name"].endswith(topic))

    def for_each(self, tasks: Path, command: str, clients: int = CLIENTS) -> float:
        """The seconds that `gate` takes to do that for all, in their workspace."""
        line = f"xargs -a '{tasks}' -n1 -P{clients} '{PROGRAMS}/gate' {command}"
        return shell(line, tasks.with_suffix(""), self.remote) / 1000

    def dispatch(self, count: int, contract: str) -> Path:
        """Returns the file with their ids. Their work is done."""
        workspace = self.folder / f"project-{next(unique)}"
        workspace.mkdir()
        (workspace / "gate.toml").write_text(contract)
        tasks = workspace.with_suffix(".ids")
        tasks.write_text("".join(f"task-{next(unique)}\n" for _ in range(count)))
        self.for_each(tasks, "dispatch --wait")
        (workspace / "notes.txt").write_text("done")
        return tasks

    def throughput(self, workers: int) -> float:
        with self.workers(workers):
            count = workers * TASKS_FOR_A_WORKER
            return count / self.for_each(self.dispatch(count, WAITING), "submit", workers * 2)

    def limits(self) -> Iterator[Figure]:
        servers = {"the runner": self.runner.process.pid, "NATS": self.nats.pid}
        before = {name: processor_seconds(pid) for name, pid in servers.items()}
        with self.workers(2):
            tasks = self.dispatch(BACKLOG, INSTANT)
        yield Figure(
            "Submissions that the runner takes", BACKLOG / self.for_each(tasks, "submit --no-wait"), "a second"
        )
        await_that(lambda: self.queued("runs") == BACKLOG)

        # The results pile up while the runner is held, so that it then does nothing but record them.
        with ExitStack() as working:
            self.runner.process.send_signal(signal.SIGSTOP)
            working.callback(self.runner.process.send_signal, signal.SIGCONT)
            # What NATS sends for the runner's last request would be unread for so long that it waits out the lease.
            time.sleep(LONGER_THAN_A_PULL)
            with self.daemon([*WORKER, "4"]):
                await_that(lambda: self.queued("results") == BACKLOG)
        started = time.perf_counter()
        await_that(lambda: self.queued("results") == 0)
        yield Figure("Verdicts that the runner records", BACKLOG / (time.perf_counter() - started), "a second")
        for name, pid in servers.items():
            spent = (processor_seconds(pid) - before[name]) * 1000 / BACKLOG
            yield Figure(f"Processor time of {name} for a task, from dispatch to verdict", spent, "ms")
        # It fails for a task that is not verified.
        self.for_each(tasks, "attest get")


def fleet(_: Runner, folder: Path) -> Iterator[Row | Figure]:
    with ExitStack() as running:
        site = Fleet(folder, running)
        one, eight, many = medians(3, *(partial(site.throughput, count) for count in (1, 8, 32)), warm_up=0)
        yield Row("8 workers, and one", eight, one, 7, "a second", True)
        yield Figure("32 workers", many, "a second")
        yield from site.limits()
