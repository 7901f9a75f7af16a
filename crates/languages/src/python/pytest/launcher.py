"""Runs pytest as `python -m pytest` would, except that it is imported before the workspace can supply modules."""

from __future__ import annotations

import gc
import os
import sys

import gate_channel
import gate_origins


def add_source_folder(folder: str) -> None:
    """Puts `folder` ahead of the installed packages, so that no other copy of the project is tested."""
    installed = [index for index, entry in enumerate(sys.path) if entry.endswith("-packages")]
    sys.path.insert(min(installed, default=len(sys.path)), folder)


def main() -> int:
    gate_channel.open_channel()
    # What pytest's import makes is never garbage, and searching it again and again is a fifth of a short run.
    gc.disable()
    # PYTHONPATH and editable installs may already name the workspace.
    whole_path = sys.path[:]
    sys.path[:] = [entry for entry in sys.path if not gate_origins.in_workspace(os.path.join(entry, "module"))]
    try:
        import pytest
    except ImportError as error:
        gate_channel.send({"unavailable": str(error)})
        return 1
    import gate_plugin

    gc.freeze()
    gc.enable()
    workspace = os.getcwd()
    sys.path[:] = [workspace, *whole_path]
    if gate_plugin.REQUEST["source_folder"]:
        add_source_folder(os.path.join(workspace, gate_plugin.REQUEST["source_folder"]))
    sys.argv[0] = os.path.join(os.path.dirname(pytest.__file__), "__main__.py")
    status = int(pytest.main())
    gate_channel.send({"end": status})
    return status


if __name__ == "__main__":
    sys.exit(main())
