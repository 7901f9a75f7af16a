"""Reports each test's outcome to the gate, and runs the canary tests. PYTEST_DONT_REWRITE"""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path
from typing import Any, Generator

import gate_channel
import gate_needs
import gate_origins
import pytest
from _pytest.runner import runtestprotocol
from gate_channel import send

HERE = Path(__file__).parent
REQUEST = json.loads((HERE / "request.json").read_bytes())
LONGEST_MESSAGE = 4000
IS_PYTEST_6 = pytest.__version__.startswith("6.")
Wrapper = Generator[None, Any, None]

# Options that leave tests out by an earlier run or by git's status, with the values that switch them off.
SELECTING_BY_STATE = {"no-testmon": True, "picked": None, "lf": False, "stepwise": False, "incremental": False}

_imports = gate_origins.ImportWatch()
_watch = gate_needs.Watch(REQUEST["saved_state"])
# What others than pytest itself have deselected.
_dropped: list[Any] = []
# The failed imports of each file or folder that was collected, by node id. The empty id is the early conftests'.
_failed_imports: dict[str, list[dict[str, Any]]] = {}
# The outcome so far of each running test, by xdist worker and node id.
_outcomes: dict[tuple[int, str], Any] = {}


def _text(value: object) -> str:
    try:
        return str(value)[:LONGEST_MESSAGE].encode(errors="backslashreplace").decode()
    except Exception:  # noqa: BLE001 - the delivery's own __str__ may raise anything
        return type(value).__name__


def _failure(error: BaseException | None, fallback: object, printed: str = "") -> dict[str, Any]:
    while type(error).__name__ in ("CollectError", "ConftestImportFailure") and error and error.__cause__:
        error = error.__cause__
    if error is None:
        return {"failed": {"message": _text(fallback)}}
    kind = next(
        kind.__name__
        for kind in type(error).__mro__
        if kind.__module__ == "builtins" and kind.__name__ in vars(sys.modules["builtins"])
    )
    message = _text(error)
    if type(error).__name__ == "FixtureLookupError":
        message = f"fixture {getattr(error, 'argname', '')!r} not found"
    elif not (kind == "AssertionError" and message.startswith("assert")):
        message = f"{type(error).__name__}: {message}".rstrip(": ")
    kind = "AssertionError" if isinstance(error, pytest.fail.Exception) else kind
    needs = {
        "context": _text(gate_needs.causes(error) + printed[-LONGEST_MESSAGE // 2 :]),
        "connections": _watch.connections_behind(error),
        "unset_variable": gate_needs.unset_variable(error),
    }
    return {"failed": {"kind": kind, "message": message, "frames": gate_origins.frames(error), **needs}}


def _skip(report: Any, errors: list[BaseException]) -> dict[str, Any]:
    # unittest's SkipTest is turned into pytest's own, which then has it as its context.
    chain = [link for error in errors for link in (error, error.__context__) if link]
    raised = [gate_origins.frames(link) for link in chain if type(link).__name__ in ("Skipped", "XFailed", "SkipTest")]
    # A test that skips on an error which the code under test raised of its own accord was made to skip by that code.
    caught = [link.__context__ for link in chain if type(link).__name__ in ("Skipped", "XFailed", "SkipTest")]
    provoked = [gate_origins.frames(link) for link in caught if link and gate_origins.is_own_error(link)]
    places = [frames[-1] for frames in provoked + raised if frames]
    reason = (
        report.longrepr[2]
        if isinstance(report.longrepr, tuple)
        else f"expected to fail: {getattr(report, 'wasxfail', '')}"
    )
    around = [imports for node, imports in _failed_imports.items() if report.nodeid.startswith(node) or node == "."]
    imports = [failure for imports in around for failure in imports] + _imports.take_failures()
    reason = _text(reason).replace("Skipped: ", "", 1).rstrip(": ")
    # A mark's condition was worked out while its file was loaded.
    connections = (
        _watch.connections_behind(errors[0]) if places else _watch.by_file.get(report.nodeid.split("::")[0], [])
    )
    place = places[0] if places else None
    return {"skipped": {"reason": reason, "raised_at": place, "failed_imports": imports, "connections": connections}}


def _note_failed_imports(node: str) -> None:
    failures = _imports.take_failures()
    if failures:
        _failed_imports.setdefault(node, []).extend(failures)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: Any) -> Wrapper:
    sys.meta_path.insert(0, _imports)
    if REQUEST["partial"] and hasattr(early_config.known_args_namespace, "cov_fail_under"):
        early_config.known_args_namespace.cov_fail_under = 0
    outcome = yield
    _note_failed_imports("")
    error = outcome.excinfo[1] if outcome.excinfo else None
    if type(error).__name__ in ("ConftestImportFailure", "ImportError"):
        file = gate_origins.in_workspace(str(getattr(error, "path", ""))) or "conftest.py"
        send({"unloaded": {"id": _text(file), "outcome": _failure(error, "")}})


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: Any) -> None:
    for option, off in SELECTING_BY_STATE.items():
        if hasattr(config.option, option):
            setattr(config.option, option, off)


def pytest_configure(config: Any) -> None:
    if hasattr(config, "workeroutput"):
        config.workeroutput["gate"] = gate_channel.unsent
        return
    send({"searched": [_text(os.path.relpath(argument)) for argument in config.args if "::" not in argument]})
    if config.pluginmanager.has_plugin("_cov"):
        send({"coverage": None})
    # Under other naming rules, what a file declares can't be told from its text.
    if (list(config.getini("python_functions")), list(config.getini("python_classes"))) not in [
        ([functions], [classes]) for functions in ("test", "test_", "test*", "test_*") for classes in ("Test", "Test*")
    ]:
        send({"left-out": "."})


def _ignore_collect(collection_path: Path) -> Wrapper:
    outcome = yield
    if not outcome.excinfo and outcome.get_result():
        _leave_out(collection_path)


def _collect_file(file_path: Path) -> Wrapper:
    outcome = yield
    if not outcome.excinfo and not outcome.get_result() and file_path.suffix == ".py":
        _leave_out(file_path)


def _ignore_collect_in_6(path: Any) -> Wrapper:
    yield from _ignore_collect(Path(path))


def _collect_file_in_6(path: Any) -> Wrapper:
    yield from _collect_file(Path(path))


# A hook gets its arguments by their names, which pytest 7 has changed.
pytest_ignore_collect = pytest.hookimpl(hookwrapper=True)(_ignore_collect_in_6 if IS_PYTEST_6 else _ignore_collect)
pytest_collect_file = pytest.hookimpl(hookwrapper=True)(_collect_file_in_6 if IS_PYTEST_6 else _collect_file)


def _leave_out(path: Path) -> None:
    relative = gate_origins.in_workspace(str(path))
    if relative:
        send({"left-out": _text(relative)})


def pytest_deselected(items: list[Any]) -> None:
    if not gate_origins.is_called_by_pytest():
        _dropped.extend(items)
    for item in items:
        send({"left-out": _text(item.nodeid)})


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_make_collect_report(collector: Any) -> Wrapper:
    if isinstance(collector, pytest.File) and gate_channel.is_open():
        send({"loading": _text(collector.nodeid)})
    outcome = yield
    _note_failed_imports(collector.nodeid)
    if isinstance(collector, pytest.File):
        _watch.by_file[collector.nodeid] = _watch.attempts[:]
    if outcome.excinfo:
        return
    report = outcome.get_result()
    if not report.passed:
        error = getattr(getattr(getattr(report, "call", None), "excinfo", None), "value", None)
        result = _failure(error, report.longrepr) if report.failed else _skip(report, [error] if error else [])
        send({"unloaded": {"id": _text(collector.nodeid), "outcome": result}})
    _watch.attempts.clear()


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_collection_modifyitems(items: list[Any]) -> Wrapper:
    yield
    # Saved state is from before the work, so it can't tell which tests the work affects.
    if _watch.has_read_saved_state:
        items.extend(item for item in _dropped if item not in items)
    if REQUEST["only"]:
        items[:] = [item for item in items if _without_parameters(item.nodeid) in REQUEST["only"]]
    if REQUEST["only_paths"]:
        starts = tuple(path + end for path in REQUEST["only_paths"] for end in ("/", "::", "["))
        items[:] = [item for item in items if f"{item.nodeid}[".startswith(starts)]


def _without_parameters(node: str) -> str:
    file, separator, name = node.partition("::")
    return file + separator + name.partition("[")[0]


def _is_marked_not_to_pass(item: Any) -> bool:
    for mark in item.iter_markers():
        conditions = [mark.kwargs["condition"]] if "condition" in mark.kwargs else mark.args
        # A condition in a string is evaluated only when the test is about to run.
        holds = not conditions or any(condition is True for condition in conditions)
        if mark.name == "skip" or (mark.name in ("skipif", "xfail") and holds):
            return True
    return any(getattr(getattr(item, part, None), "__unittest_skip__", False) is True for part in ("function", "cls"))


def pytest_collection_finish(session: Any) -> None:
    if gate_channel.is_open() and session.config.option.collectonly:
        send({"marked": [_text(item.nodeid) for item in session.items if _is_marked_not_to_pass(item)]})
    if gate_channel.is_open():
        send({"collected": [_text(item.nodeid) for item in session.items]})


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_node_collection_finished(ids: list[str]) -> None:
    send({"collected": [_text(node) for node in ids]})


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    for line in getattr(node, "workeroutput", {}).get("gate", []):
        gate_channel.forward(line)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: Any, call: Any) -> Wrapper:
    # The unittest plugin swaps the exception while this hook runs.
    errors = [call.excinfo.value] if call.excinfo else []
    outcome = yield
    errors += [call.excinfo.value] if call.excinfo else []
    report = outcome.get_result()
    if report.failed:
        report.gate = _failure(errors[-1] if errors else None, report.longrepr, report.capstderr + report.caplog)
    elif report.skipped:
        report.gate = _skip(report, errors)
    if call.when == "call":
        for found in gate_origins.stand_in(item):
            send({"interference": found})
    if call.when == "teardown":
        _imports.asked.clear()
        _watch.attempts.clear()


def pytest_runtest_logstart(nodeid: str) -> None:
    if gate_channel.is_open():
        send({"start": _text(nodeid)})


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_logreport(report: Any) -> None:
    if not gate_channel.is_open() or report.outcome == "rerun":
        return
    key = (id(getattr(report, "node", None)), report.nodeid)
    known = _outcomes.get(key, {})
    noted = getattr(report, "gate", {})
    if "failed" not in known:
        if report.failed:
            _outcomes[key] = noted if "failed" in noted else _failure(None, report.longrepr)
        elif report.skipped and hasattr(report, "context"):
            # One skipped subtest is a case of its own, beside the test that goes on.
            send(
                {"subtest": {"id": _text(report.nodeid), "outcome": noted if "skipped" in noted else _skip(report, [])}}
            )
        elif report.skipped:
            _outcomes[key] = noted if "skipped" in noted else _skip(report, [])
        elif hasattr(report, "wasxfail"):
            # It passed against its mark, and may well fail again as declared.
            _outcomes[key] = {"xpassed": None}
        elif report.when == "call" and not known and not hasattr(report, "context"):
            _outcomes[key] = {"passed": None}
    # xdist reports a crashed worker's test under a phase of its own.
    if report.when not in ("setup", "call") and key in _outcomes:
        send({"case": {"id": _text(report.nodeid), "outcome": _outcomes.pop(key)}})


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtestloop(session: Any) -> Wrapper:
    outcome = yield
    # The xdist controller never loads the delivery.
    if outcome.excinfo or session.config.pluginmanager.has_plugin("dsession"):
        return
    for found in (*gate_origins.patches(session.config.hook), *gate_origins.shadows(REQUEST["changed"])):
        send({"interference": found})
    copied = gate_origins.bypassed(REQUEST["modules"], REQUEST["takes_equal_copies"])
    for file in (*copied, *gate_origins.loaded_from_another_checkout(REQUEST["changed"])):
        send({"bypassed": file})
    _run_canary_tests(session)
    send({"examined": None})


def _run_canary_tests(session: Any) -> None:
    """Runs them last, past selection and fail-fast, and keeps their reports from the exit status and the log."""
    # Nobody reads their tracebacks, which are slow to make.
    style, session.config.option.tbstyle = session.config.option.tbstyle, "value"
    file = HERE / REQUEST["canary_file"]
    place = {"fspath": type(session.fspath)(file)} if IS_PYTEST_6 else {"path": file}
    module = pytest.Module.from_parent(session, **place)
    for name, description in REQUEST["canaries"].items():
        if "unittest" in description and "unittest" not in sys.modules:
            continue
        item = pytest.Function.from_parent(module, name=name)
        # The project's autouse fixtures have been torn down, and may be costly to set up again.
        item.fixturenames.clear()
        if not any(report.failed for report in runtestprotocol(item, log=False)):
            send({"canary-passed": description})
    session.config.option.tbstyle = style
