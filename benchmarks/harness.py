"""Times commands, and keeps a runner with a state folder of its own."""

from __future__ import annotations

import itertools
import os
import socket
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

TARGET = Path(__file__).resolve().parent.parent / "target"
PROGRAMS = TARGET / "release"
DOWNLOADS = TARGET / "benchmark"
GIT = "git -c user.name=benchmark -c user.email=benchmark@example.invalid"
unique = itertools.count(1)


@dataclass
class Row:
    work: str
    measured: float
    reference: float
    target: float
    unit: str = "ms"
    is_floor: bool = False

    def __str__(self) -> str:
        ratio = self.measured / self.reference
        holds = ratio >= self.target if self.is_floor else ratio <= self.target
        figures = [f"{self.measured:,.1f} {self.unit}", f"{self.reference:,.1f} {self.unit}", f"{ratio:.2f}"]
        target = f"{'≥' if self.is_floor else '≤'} {self.target}{'' if holds else ', **missed**'}"
        return f"| {' | '.join([self.work, *figures, target])} |"


@dataclass
class Figure:
    """One that has nothing to be compared with."""

    work: str
    measured: float
    unit: str

    def __str__(self) -> str:
        return f"| {self.work} | {self.measured:,.1f} {self.unit} | | | |"


def timed(command: list[str], folder: Path, status: int = 0, variables: dict[str, str] | None = None) -> float:
    """The milliseconds from the command's start to its exit."""
    started = time.perf_counter()
    ran = subprocess.run(command, cwd=folder, env={**os.environ, **(variables or {})}, capture_output=True, check=False)
    elapsed = (time.perf_counter() - started) * 1000
    if ran.returncode != status:
        said = (ran.stdout + ran.stderr).decode(errors="replace")[-4000:]
        raise RuntimeError(f"{command} exited with {ran.returncode}, and not with {status}:\n{said}")
    return elapsed


def shell(script: str, folder: Path, variables: dict[str, str] | None = None) -> float:
    return timed(["sh", "-ec", script], folder, variables=variables)


def medians(rounds: int, *trials: Callable[[], float], warm_up: int = 1) -> list[float]:
    """Runs the trials in turn, so that a slow spell of the machine meets each alike."""
    times = [[trial() for trial in trials] for _ in range(warm_up + rounds)][warm_up:]
    return [statistics.median(column) for column in zip(*times, strict=True)]


class Runner:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.variables = {"GATE_HOME": str(home), "GATE_ADDR": f"unix://{home}/gate.sock", "GATE_TOKEN": ""}

    def __enter__(self) -> None:
        with self.home.with_suffix(".log").open("a") as log:
            self.process = subprocess.Popen(
                [PROGRAMS / "gate-runner"], env={**os.environ, **self.variables}, stderr=log
            )
        while self.process.poll() is None:
            with socket.socket(socket.AF_UNIX) as probe:
                if probe.connect_ex(f"{self.home}/gate.sock") == 0:
                    return
            time.sleep(0.001)
        raise RuntimeError(self.home.with_suffix(".log").read_text())

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        self.process.wait()

    def gate(self, line: str, folder: Path | None = None, status: int = 0) -> float:
        return timed([str(PROGRAMS / "gate"), *line.split()], folder or self.home, status, self.variables)

    def dispatch(self, workspace: Path) -> str:
        """Returns the new task's id once its baseline has run."""
        task = f"task-{next(unique)}"
        self.gate(f"dispatch {task} --wait", workspace)
        return task

    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
