"""Names a test, and describes its failure or its skip."""

from __future__ import annotations

import builtins
import os
import re
import sys
import unittest
from types import FrameType
from typing import Any

import gate_needs
import gate_origins

LONGEST_MESSAGE = 4000
HERE = os.path.dirname(__file__)

imports = gate_origins.ImportWatch()
needs = gate_needs.Watch([])
# Bound now, since tests replace such functions with mocks.
_normalize, _join, _relative = os.path.normpath, os.path.join, os.path.relpath


class DescribedError(Exception):
    """Carries a failure out of one of Django's workers, which can't send a traceback."""

    def __str__(self) -> str:
        return str(self.args[0]["failed"]["message"])


def text(value: object) -> str:
    try:
        return str(value)[:LONGEST_MESSAGE].encode(errors="backslashreplace").decode()
    except Exception:  # noqa: BLE001 - the delivery's own __str__ may raise anything
        return type(value).__name__


def as_typed(file: str) -> str:
    """From the suite's folder."""
    return text(_relative(_normalize(_join(gate_origins.START, file)), gate_origins.START))


def is_doctest(test: object) -> bool:
    return hasattr(test, "_dt_test")


def id_of(test: Any) -> str:
    """In the form that pytest has."""
    if is_doctest(test):
        file, name = test._dt_test.filename, test._dt_test.name
    else:
        kind = type(test)
        file = getattr(sys.modules.get(kind.__module__), "__file__", None)
        method = test._testFunc.__name__ if kind is unittest.FunctionTestCase else getattr(test, "_testMethodName", "")
        name = "::".join(
            re.sub(r"\W.*", lambda rest: f"[{rest[0]}]", part, flags=re.DOTALL) for part in (kind.__name__, method)
        )
    # A test that a library has made belongs to no file.
    is_own = gate_origins.in_workspace(file) is not None
    return text(f"{as_typed(str(file)) if is_own else ''}::{name}")


def failure(error: BaseException) -> dict[str, Any]:
    if isinstance(error, DescribedError):
        return dict(error.args[0])
    kind = next(kind.__name__ for kind in type(error).__mro__ if getattr(builtins, kind.__name__, None) is kind)
    return {
        "failed": {
            "kind": kind,
            "message": f"{type(error).__name__}: {text(error)}".rstrip(": "),
            "frames": gate_origins.frames(error),
            "context": text(gate_needs.causes(error)),
            "connections": needs.connections_behind(error),
            "unset_variable": gate_needs.unset_variable(error),
        }
    }


class Skips:
    """Notes where a skip is raised, since a result is told only its reason."""

    def __init__(self) -> None:
        self.place: dict[str, Any] | None = None

    def watch(self) -> None:
        def initialize(skip: unittest.SkipTest, *arguments: object) -> None:
            Exception.__init__(skip, *arguments)
            self.place = _innermost_own_line(sys._getframe(1))
            # A test that skips on an error which the code under test has raised was made to skip by that code.
            handled = sys.exc_info()[1]
            if handled and gate_origins.is_own_error(handled):
                self.place = gate_origins.frames(handled)[-1]

        unittest.SkipTest.__init__ = initialize  # type: ignore[method-assign]

    def take(self, reason: object, failed_imports: list[dict[str, Any]]) -> dict[str, Any]:
        place, self.place = self.place, None
        skip = {"reason": text(reason), "raised_at": place, "connections": needs.attempts[:]}
        return {"skipped": {**skip, "failed_imports": failed_imports + imports.take_failures()}}


def _innermost_own_line(frame: FrameType | None) -> dict[str, Any] | None:
    # Beyond the gate's own frames is only the script that has started the tests.
    while frame and os.path.dirname(frame.f_code.co_filename) != HERE:
        file = gate_origins.in_workspace(frame.f_code.co_filename)
        if file:
            return {"file": file, "line": frame.f_lineno}
        frame = frame.f_back
    return None


skips = Skips()
