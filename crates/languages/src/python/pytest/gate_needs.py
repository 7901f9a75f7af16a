"""Observes what a test asked of its environment, so that the gate can tell why it failed."""

from __future__ import annotations

import os
import sys
from typing import Any, Iterator, Sequence

MOST_CAUSES = 8
MOST_ATTEMPTS = 8
LONGEST_CAUSE = 500


def _chain(error: BaseException) -> Iterator[BaseException]:
    waiting = [error]
    for _ in range(MOST_CAUSES):
        if not waiting:
            return
        link = waiting.pop()
        yield link
        grouped = getattr(link, "exceptions", None)
        inner = [link.__cause__ or link.__context__, *(grouped if type(grouped) is tuple else ())]
        waiting.extend(each for each in inner if isinstance(each, BaseException))


def _innermost_frame(error: BaseException) -> Any:
    entry = error.__traceback__
    while entry and entry.tb_next:
        entry = entry.tb_next
    return entry.tb_frame if entry else None


def _raised_in(error: BaseException, module: str) -> bool:
    frame = _innermost_frame(error)
    return frame is not None and frame.f_globals.get("__name__") == module


def causes(error: BaseException) -> str:
    """The errors behind `error`, which a library may have wrapped in one of its own."""
    lines = []
    for link in _chain(error):
        if isinstance(link, FileNotFoundError) and _raised_in(link, "subprocess"):
            lines.append(f"{link.filename}: command not found")
        try:
            lines.append(f"{link}\n{getattr(link, 'stderr', None) or ''}"[:LONGEST_CAUSE])
        except Exception:  # noqa: BLE001, S112 - the delivery's own __str__ may raise anything
            continue
    return "\n".join(lines) + "\n"


def unset_variable(error: BaseException) -> str | None:
    for link in _chain(error):
        if type(link) is KeyError and _raised_in(link, "os") and link.args and type(link.args[0]) is str:
            return ascii(link.args[0])[1:-1]
    return None


class Watch:
    """Notes the servers that are tried, and whether state from earlier runs is read."""

    def __init__(self, saved_state: Sequence[str]) -> None:
        # Since the current test or file began.
        self.attempts: list[dict[str, Any]] = []
        self.by_file: dict[str, list[dict[str, Any]]] = {}
        self.has_read_saved_state = False
        self._own_ports: set[int] = set()
        self._by_error: dict[int, tuple[BaseException, list[dict[str, Any]]]] = {}
        state = {spelling for path in saved_state for spelling in (path, os.path.abspath(path))}

        # A plain function, since Python calls it very often.
        def observe(event: str, arguments: tuple[Any, ...]) -> None:
            if event == "socket.connect" or event == "socket.bind":
                self._note_address(arguments[1], is_own=event == "socket.bind")
            elif event == "socket.getaddrinfo" and arguments[1]:
                self._note_address(arguments[:2], is_own=False)
            elif state and (event == "open" or event == "sqlite3.connect") and str(arguments[0]) in state:
                self.has_read_saved_state = True

        if hasattr(sys, "addaudithook"):
            sys.addaudithook(observe)

    def _note_address(self, address: object, is_own: bool) -> None:
        if type(address) is not tuple or len(address) < 2 or type(address[0]) is not str:
            return
        port = address[1] if type(address[1]) is int and 0 <= address[1] < 1 << 16 else None
        attempt = {"host": ascii(address[0])[1:-1], "port": port}
        if is_own:
            self._own_ports.add(port or 0)
        elif attempt not in self.attempts and len(self.attempts) < MOST_ATTEMPTS:
            self.attempts.append(attempt)

    def connections_behind(self, error: BaseException) -> list[dict[str, Any]]:
        """A fixture that failed once raises the same error for each later test, without trying again."""
        tried = [attempt for attempt in self.attempts if attempt["port"] not in self._own_ports]
        if tried:
            self._by_error[id(error)] = (error, tried)
        return self._by_error.get(id(error), (error, []))[1]
