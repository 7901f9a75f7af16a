"""Listens to the result that a suite runs with, and reports one outcome for each test."""

from __future__ import annotations

import sys
from collections import Counter
from typing import Any, Callable

import gate_outcomes
from gate_channel import send
from gate_outcomes import DescribedError, failure, id_of, skips, text

PASSED = {"passed": None}
LISTENED = (
    "startTest stopTest addSuccess addError addFailure addSkip addSubTest addExpectedFailure addUnexpectedSuccess"
)


class Listener:
    """Its methods have the names of those of a result."""

    def __init__(self, tests: list[Any], failed_imports: dict[str, list[dict[str, Any]]]) -> None:
        self._failed_imports = failed_imports
        self._waiting = Counter(id_of(test) for test in tests)
        # The ids of the tests of each class and each module, by the name that its fixtures are reported under.
        self._members: dict[str, list[str]] = {}
        for test in tests:
            kind = type(test)
            for group in (kind.__module__, f"{kind.__module__}.{kind.__qualname__}"):
                self._members.setdefault(group, []).append(id_of(test))
        self._running: object = None
        self._outcome: dict[str, Any] | None = None
        self._has_skipped_a_part = False

    def attach(self, result: Any) -> None:
        def both(listener: Callable[..., None], own: Callable[..., Any]) -> Callable[..., Any]:
            def call(test: Any, *arguments: Any, **options: Any) -> Any:
                if not hasattr(test, "gate_unloaded"):
                    listener(test, *arguments, *options.values())
                return own(test, *arguments, **options)

            return call

        for name in LISTENED.split():
            if hasattr(result, name):
                setattr(result, name, both(getattr(self, name), getattr(result, name)))

    def startTest(self, test: Any) -> None:
        self._running, self._outcome, self._has_skipped_a_part = test, None, False
        skips.place = None
        gate_outcomes.imports.asked.clear()
        gate_outcomes.needs.attempts.clear()
        send({"start": id_of(test)})

    def stopTest(self, test: Any) -> None:
        # From Python 3.11 on, a test with a skipped subtest gets no result of its own.
        outcome = self._outcome or (PASSED if self._has_skipped_a_part else None)
        if test is self._running and outcome:
            self._send(id_of(test), outcome)
        self._running = None

    def addSuccess(self, test: Any) -> None:
        self._note(test, PASSED)

    def addError(self, test: Any, error: Any) -> None:
        self._note(test, failure(error[1]))

    addFailure = addError

    def addSubTest(self, test: Any, subtest: Any, error: Any) -> None:
        if error:
            outcome = failure(error[1])
            first, newline, rest = outcome["failed"]["message"].partition("\n")
            message = f"{first}, in the subtest {text(subtest._subDescription())}{newline}{rest}"
            self._note(test, {"failed": {**outcome["failed"], "message": message}})

    def addSkip(self, test: Any, reason: str) -> None:
        whole = getattr(test, "test_case", test)
        outcome = skips.take(reason, self._failed_imports.get(id_of(whole).partition("::")[0], []))
        if whole is test:
            self._note(test, outcome)
        else:
            self._has_skipped_a_part = True
            send({"subtest": {"id": id_of(whole), "outcome": outcome}})

    def addExpectedFailure(self, test: Any, _error: Any) -> None:
        self._note(test, {"skipped": {"reason": "expected to fail"}})

    def addUnexpectedSuccess(self, test: Any) -> None:
        self._note(
            test, {"failed": {"kind": "AssertionError", "message": "it passed, but is marked as expected to fail"}}
        )

    def _note(self, test: Any, outcome: dict[str, Any]) -> None:
        if type(test).__name__ == "_ErrorHolder":
            self._note_fixture(test.description, outcome)
        elif test is not self._running:
            self._send(id_of(test), outcome)
        elif self._outcome and "failed" in self._outcome:
            # Each further failure counts, so that an old one can't hide a new one.
            send({"subtest": {"id": id_of(test), "outcome": outcome}})
        else:
            self._outcome = outcome

    def _note_fixture(self, description: str, outcome: dict[str, Any]) -> None:
        """`description` is like "setUpClass (module.Class)". A failed set-up stands for the tests that it keeps from running."""
        fixture, _, group = description.rstrip(")").partition(" (")
        members = self._members.get(group, [f"::{text(fixture)}"])
        waiting = [test for test in members if self._waiting[test] > 0] if fixture.startswith("setUp") else []
        for test in waiting:
            self._send(test, outcome)
        if not waiting:
            send({"subtest": {"id": members[-1], "outcome": outcome}})

    def _send(self, test: str, outcome: dict[str, Any]) -> None:
        self._waiting[test] -= 1
        send({"case": {"id": test, "outcome": outcome}})


def describe_failures_in_workers() -> None:
    """Django's workers give up at a failure whose traceback they can't send, which is any without the package tblib."""
    remote = getattr(sys.modules.get("django.test.runner"), "RemoteTestResult", None)

    def describing(own: Callable[..., Any]) -> Callable[..., Any]:
        def call(result: Any, *arguments: Any) -> Any:
            error = arguments[-1] and (DescribedError, DescribedError(failure(arguments[-1][1])), None)
            return own(result, *arguments[:-1], error)

        return call

    for name in ("addError", "addFailure", "addSubTest") if remote else ():
        setattr(remote, name, describing(getattr(remote, name)))
