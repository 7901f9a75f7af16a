"""Steps in where a test runner calls its outermost suite, which is what all that are built on unittest do."""

from __future__ import annotations

import json
import os
import unittest
from typing import Any, Callable, Iterator

import gate_origins
import gate_outcomes
from gate_channel import send
from gate_loading import Loading
from gate_outcomes import id_of
from gate_results import Listener, describe_failures_in_workers

with open(os.path.join(os.path.dirname(__file__), "request.json"), "rb") as _file:
    REQUEST = json.load(_file)
# Tests that must fail, by what each tries.
CANARIES: dict[str, Callable[[unittest.TestCase], object]] = {
    "assertEqual on unequal values": lambda case: case.assertEqual([1], [2]),
    "assertTrue(False)": lambda case: case.assertTrue(False),
    "assertIn on an empty list": lambda case: case.assertIn(1, []),
    "assertAlmostEqual on unequal numbers": lambda case: case.assertAlmostEqual(1.0, 2.0),
    "assertRaises around code that raises nothing": lambda case: case.assertRaises(ValueError, int),
}


class NoHooks:
    """Takes the place of pytest's hooks."""

    def __getattr__(self, name: str) -> NoHooks:
        return self

    def get_hookimpls(self) -> list[object]:
        return []


class Suites:
    def __init__(self) -> None:
        self.loading = Loading()
        self.finished = 0
        # It stays set after a suite that was cut short.
        self.is_running = False

    def run(self, suite: Any, result: Any, call: Callable[[], Any]) -> Any:
        self.loading.finish_file()
        self.is_running, self.loading.is_on = True, False
        tests = []
        for test in _keep_chosen(suite):
            if hasattr(test, "gate_unloaded"):
                send({"unloaded": test.gate_unloaded})
            else:
                tests.append(test)
        if REQUEST["only_list"]:
            send({"marked": [id_of(test) for test in tests if _is_marked_not_to_pass(test)]})
        send({"collected": [id_of(test) for test in tests]})
        if not REQUEST["only_list"]:
            Listener(tests, self.loading.failed_imports).attach(result)
            # A suite lets go of each test that has run, and some tests check that their objects are freed.
            del tests[:]
            # Every test has to run.
            result.failfast = suite.failfast = False
            if hasattr(suite, "subsuites"):
                describe_failures_in_workers()
            result = call()
            _examine()
        send({"examined": None})
        self.is_running, self.loading.is_on = False, True
        self.finished += 1
        return result


def watch() -> Suites:
    suites, own = Suites(), unittest.BaseTestSuite.__call__

    def call(suite: Any, result: Any, *arguments: Any, **options: Any) -> Any:
        if suites.is_running:
            return own(suite, result, *arguments, **options)
        return suites.run(suite, result, lambda: own(suite, result, *arguments, **options))

    unittest.BaseTestSuite.__call__ = call  # type: ignore[method-assign,assignment]
    suites.loading.watch()
    gate_outcomes.skips.watch()
    return suites


def _keep_chosen(suite: Any) -> list[Any]:
    """Takes out the tests that this run is not for, and returns the others."""
    kept = []
    # Django's suite for `--parallel` has a list of its own.
    members = suite.subsuites if hasattr(suite, "subsuites") else suite._tests
    remaining = []
    for member in members:
        if isinstance(member, unittest.BaseTestSuite):
            tests = _keep_chosen(member)
        else:
            tests = [member] if member is not None and _is_chosen(member) else []
        kept.extend(tests)
        remaining.extend([member] if tests else [])
    members[:] = remaining
    return kept


def _is_chosen(test: Any) -> bool:
    unloaded = getattr(test, "gate_unloaded", None)
    file, _, name = (unloaded["id"] if unloaded else id_of(test)).partition("::")
    if REQUEST["only"] and not unloaded:
        return f"{file}::{name.partition('[')[0]}" in REQUEST["only"]
    # Which test file has brought in a doctest, or a library's test, can't be told.
    if not REQUEST["chosen"] or not file or gate_outcomes.is_doctest(test):
        return True
    return any(
        not path or f"{file}/".startswith(f"{path}/") or path.startswith(f"{file}/") for path in REQUEST["chosen"]
    )


def _is_marked_not_to_pass(test: Any) -> bool:
    method = getattr(test, getattr(test, "_testMethodName", ""), None)
    marks = ("__unittest_skip__", "__unittest_expecting_failure__")
    return any(getattr(holder, mark, False) is True for holder in (test, method) for mark in marks)


def _examine() -> None:
    """Looks for what the delivery has done to the framework, and runs the canary tests."""
    for found in (*gate_origins.patches(NoHooks()), *gate_origins.shadows(REQUEST["changed"])):
        send({"interference": found})
    copied = gate_origins.bypassed(dict(_changed_modules()), REQUEST["takes_equal_copies"])
    for file in (*copied, *gate_origins.loaded_from_another_checkout(REQUEST["changed"])):
        send({"bypassed": file})
    for description, body in CANARIES.items():
        result = unittest.TestResult()
        unittest.TestSuite([type("Case", (unittest.TestCase,), {"runTest": body})()])(result)
        if not result.failures and not result.errors:
            send({"canary-passed": description})


def _changed_modules() -> Iterator[tuple[str, str]]:
    """The dotted name of each changed file that is in a package, with that file."""
    for file in REQUEST["changed"]:
        names = file[: -len(".py")].split("/")
        start = len(names) - 1
        while start and os.path.exists(os.path.join(gate_origins.ROOT, *names[:start], "__init__.py")):
            start -= 1
        if start < len(names) - 1:
            yield ".".join(name for name in names[start:] if name != "__init__"), file
