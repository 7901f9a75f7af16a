"""Sends events to the gate, one JSON object a line, each behind a key that the first line fixes.

An xdist worker has no channel. Its events wait in `unsent`, which goes to the controller when it ends.
"""

from __future__ import annotations

import os
from json import JSONEncoder
from typing import Any, Callable

unsent: list[str] = []
# Bound now, since tests replace such functions with mocks.
_encode = JSONEncoder().encode
_getpid = os.getpid
_deliver: Callable[[str], None] = unsent.append


def open_channel() -> None:
    global _deliver
    descriptor = int(os.environ.pop("GATE_REPORT_FD"))
    os.set_inheritable(descriptor, False)
    pipe = open(descriptor, "wb")  # noqa: SIM115 - it stays open until the process ends
    key, owner = os.urandom(8).hex(), _getpid()

    def deliver(line: str) -> None:
        # A test may fork, and the copy may run on to pytest's end.
        if _getpid() == owner:
            pipe.write(f"{key} {line}\n".encode())
            pipe.flush()

    _deliver = deliver
    deliver('"open"')


def is_open() -> bool:
    return _deliver != unsent.append


def send(event: dict[str, Any]) -> None:
    _deliver(_encode(event))


def forward(line: str) -> None:
    _deliver(line)
