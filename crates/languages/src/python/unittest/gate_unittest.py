"""Runs a module or a script as Python would, and watches the suites of unittest that it runs."""

from __future__ import annotations

import os
import runpy
import sys
import traceback

import gate_channel
import gate_origins

# As pytest has them, whose events these are.
FAILED, REFUSED = 1, 4


def run(words: list[str], import_path: list[str]) -> None:
    if words[0] == "-m":
        sys.path[:] = [gate_origins.START, *import_path]
        sys.argv = words[1:]
        runpy.run_module(words[1], run_name="__main__", alter_sys=True)
    else:
        script = os.path.abspath(words[0])
        sys.path[:] = [os.path.dirname(os.path.realpath(script)), *import_path]
        sys.argv = words[:]
        runpy.run_path(script, run_name="__main__")


def status_of(words: list[str], import_path: list[str]) -> tuple[int, BaseException | None]:
    """With the error that has ended it, if one has."""
    try:
        run(words, import_path)
    except SystemExit as end:
        if not isinstance(end.code, (int, type(None))):
            print(end.code, file=sys.stderr)
            return FAILED, end
        # Django exits like this when a check of the project fails.
        return end.code or 0, end.__context__ if end.code else None
    except Exception as error:  # noqa: BLE001 - whatever the project's script raises
        traceback.print_exc()
        return FAILED, error
    return 0, None


def main() -> int:
    gate_channel.open_channel()
    # PYTHONPATH and editable installs may already name the workspace, which must not supply the framework.
    import_path = sys.path[1:]
    sys.path[:] = [entry for entry in sys.path if not gate_origins.in_workspace(os.path.join(entry, "module"))]
    import gate_outcomes
    import gate_suites

    suites = gate_suites.watch()
    worst, owner = 0, os.getpid()
    for words in gate_suites.REQUEST["calls"]:
        os.chdir(gate_origins.START)
        before = suites.finished
        status, error = status_of(words, import_path)
        # A test may fork, and the copy may run on to here.
        if os.getpid() != owner:
            return status
        if suites.is_running:
            return status
        if error and suites.finished == before and gate_origins.frames(error):
            # Nothing has got to a test, as when the models or the migrations of a Django project are broken.
            script = os.path.join(gate_origins.ROOT, gate_origins.frames(error)[0]["file"])
            unloaded = {"id": gate_outcomes.as_typed(script), "outcome": gate_outcomes.failure(error)}
            gate_channel.send({"unloaded": unloaded})
            return status
        worst = worst or status
    if not suites.finished:
        print("gate: no suite of unittest was run in this process", file=sys.stderr)
    gate_channel.send({"end": min(abs(worst), FAILED) if suites.finished else REFUSED})
    return worst


if __name__ == "__main__":
    sys.exit(main())
