"""Points an editable install at the copy, under process isolation, where that is not at the workspace's own path.

Every Python process of the run loads this. It ends one that is about to import from the live workspace all the same.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec
from typing import Any

# In hex, since the path itself would be translated on its way here.
LIVE = os.fsdecode(bytes.fromhex(os.environ.get("GATE_LIVE_WORKSPACE", "")))
COPY = os.environ.get("GATE_WORKSPACE", "")


def is_live(path: object) -> bool:
    return isinstance(path, str) and f"{path}/".startswith(f"{LIVE}/") and "-packages" not in path


def in_copy(path: Any) -> Any:
    if isinstance(path, list):
        return [in_copy(entry) for entry in path]
    return COPY + path[len(LIVE) :] if is_live(path) else path


class Guard:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        others = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (finder.find_spec(name, path, target) for finder in others if hasattr(finder, "find_spec"))
        spec = next((spec for spec in specs if spec), None)
        # Landlock keeps a live folder from being listed, so the finders see nothing in it.
        guesses = [f"{entry}/{name.rpartition('.')[2]}" for entry in path or sys.path if is_live(entry) and not spec]
        found = (
            [spec.origin]
            if spec
            else [guess for guess in guesses if os.path.exists(f"{guess}.py") or os.path.isdir(guess)]
        )
        if any(is_live(origin) for origin in found):
            with open(os.environ["GATE_LIVE_MARK"], "w") as mark:
                mark.write(name)
            os._exit(70)
        return spec


def load_the_real_one() -> None:
    spec = PathFinder.find_spec("sitecustomize", [entry for entry in sys.path if entry != os.path.dirname(__file__)])
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


if LIVE:
    sys.path[:] = in_copy(sys.path)
    for module_name, module in list(sys.modules.items()):
        if module_name.startswith("__editable__"):
            for table in (getattr(module, "MAPPING", {}), getattr(module, "NAMESPACES", {})):
                table.update({name: in_copy(place) for name, place in table.items()})
    sys.meta_path.insert(0, Guard())
load_the_real_one()
