"""Says which of the workspace's files something came from: an error, an import or a piece of the framework."""

from __future__ import annotations

import filecmp
import os
import sys
from importlib.machinery import PathFinder
from types import FrameType, FunctionType, ModuleType, TracebackType
from typing import Any, Iterator, Sequence

# The tests start in their suite's folder, and paths are reported from the top of the workspace.
START = os.getcwd()
with open(os.path.join(os.path.dirname(__file__), "folder.txt"), "rb") as _file:
    ROOT = START[: len(START) - len(os.fsdecode(_file.read()))].rstrip("/")
FRAMEWORK = ("pytest.", "_pytest.", "pluggy.", "unittest.", "doctest.", "math.", "numpy.testing.", "pandas.testing.")
# A plugin with one of these decides which tests run, or what becomes of their results.
DECIDING_HOOKS = (
    "pytest_collection_modifyitems",
    "pytest_runtestloop",
    "pytest_runtest_protocol",
    "pytest_runtest_call",
    "pytest_pyfunc_call",
    "pytest_runtest_makereport",
    "pytest_runtest_logreport",
)
_normalize = os.path.normpath


def in_workspace(filename: object) -> str | None:
    """The relative path of one of the project's own files."""
    if not isinstance(filename, str) or filename.startswith("<") or "-packages/" in filename:
        return None
    path = _normalize(filename if filename.startswith("/") else f"{START}/{filename}")
    return path[len(ROOT) + 1 :] if path.startswith(ROOT + "/") else None


def frames(error: BaseException) -> list[dict[str, Any]]:
    places: list[tuple[object, int | None]] = []
    entry: TracebackType | None = error.__traceback__
    while entry:
        places.append((entry.tb_frame.f_code.co_filename, entry.tb_lineno))
        entry = entry.tb_next
    if isinstance(error, SyntaxError):
        places.append((error.filename, error.lineno))
    found = [{"file": in_workspace(name), "line": max(line or 0, 0) or None} for name, line in places]
    return [frame for frame in found if frame["file"]][-20:]


def is_own_error(error: BaseException) -> bool:
    """Whether it began in the workspace, and not with a missing package or something wrong on the machine."""
    entry = error.__traceback__
    while entry and entry.tb_next:
        entry = entry.tb_next
    began_here = entry is not None and in_workspace(entry.tb_frame.f_code.co_filename) is not None
    return began_here and not isinstance(error, (ImportError, OSError)) and error.__context__ is None


class ImportWatch:
    """A finder that finds nothing. It notes what the workspace's files ask for, to learn later what failed."""

    def __init__(self) -> None:
        self.asked: list[tuple[str, list[str] | None, str]] = []

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> None:
        frame: FrameType | None = sys._getframe(1)
        while frame and ("importlib" in frame.f_code.co_filename or "_pytest/outcomes" in frame.f_code.co_filename):
            frame = frame.f_back
        importer = frame and in_workspace(frame.f_code.co_filename)
        if importer:
            self.asked.append((name, None if path is None else list(path), importer))

    def take_failures(self) -> list[dict[str, Any]]:
        asked, self.asked = self.asked, []
        failures = []
        for name, path, importer in asked:
            if name in sys.modules:
                continue
            # Only the last part, since the package around it may be gone from sys.modules.
            spec = PathFinder.find_spec(name.rpartition(".")[2], path)
            file = in_workspace(spec.origin) if spec else None
            if file or (not spec and any(in_workspace(folder) for folder in path or ())):
                failures.append({"module": name, "file": file, "importer": importer})
        return failures


def _interference(code: str, function: object, what: str) -> Iterator[dict[str, Any]]:
    if type(function) in (staticmethod, classmethod) or type(function).__name__ == "method":
        function = function.__func__  # type: ignore[attr-defined]
    if type(function) is FunctionType:
        file = in_workspace(function.__code__.co_filename)
        if file:
            yield {"code": code, "file": file, "line": function.__code__.co_firstlineno, "what": what}


def _loaded_modules() -> list[tuple[str, dict[str, Any]]]:
    # By exact type, since reading from a lazy module would load it.
    return [(name, vars(module)) for name, module in list(sys.modules.items()) if type(module) is ModuleType]


def patches(hooks: Any) -> Iterator[dict[str, Any]]:
    """The workspace's functions that stand in the framework's place or hook into its results."""
    for module_name, names in _loaded_modules():
        if not f"{module_name}.".startswith(FRAMEWORK):
            continue
        for name, value in list(names.items()):
            yield from _interference("framework-patched", value, f"replaces {module_name}.{name}")
            if issubclass(type(value), type) and vars(value).get("__module__") == module_name:
                for member_name, member in list(vars(value).items()):
                    yield from _interference(
                        "framework-patched", member, f"replaces {module_name}.{name}.{member_name}"
                    )
    # Whatever is not a function, such as a mock, doesn't tell where it came from.
    test_case = getattr(sys.modules.get("unittest"), "TestCase", object)
    for name, member in vars(test_case).items():
        if name.startswith("assert") and type(member) is not FunctionType:
            yield {"code": "framework-patched", "file": "", "line": None, "what": f"replaces unittest.TestCase.{name}"}
    for hook in DECIDING_HOOKS:
        for implementation in getattr(hooks, hook).get_hookimpls():
            yield from _interference("framework-patched", implementation.function, f"hooks into pytest's {hook}")


def stand_in(item: Any) -> Iterator[dict[str, Any]]:
    """The workspace's function that ran in place of the one that the test's module has."""
    ran = getattr(item, "_obj", None)
    declared = getattr(getattr(item.parent, "_obj", None), getattr(item, "originalname", ""), None)
    if getattr(ran, "__func__", ran) is not getattr(declared, "__func__", declared):
        yield from _interference("framework-patched", ran, "runs in place of a test")


def shadows(changed: Sequence[str]) -> Iterator[dict[str, Any]]:
    """The changed files that were loaded under a name that the standard library or a package also has."""
    outside = [entry for entry in sys.path if entry and entry != ROOT and not in_workspace(entry)]
    for name, names in _loaded_modules():
        file = None if "." in name else in_workspace(names.get("__file__"))
        spec = PathFinder.find_spec(name, outside) if file in changed else None
        if spec and spec.origin:
            yield {
                "code": "module-shadowed",
                "file": file,
                "line": None,
                "what": f"is imported in place of {spec.origin}",
            }


def bypassed(modules: dict[str, str], takes_equal_copies: bool) -> Iterator[str]:
    """Those of the changed files, given by module name, of which another copy was loaded instead."""
    loaded = dict(_loaded_modules())
    in_use = {in_workspace(names.get("__file__")) for names in loaded.values()}
    for name, file in modules.items():
        origin = loaded.get(name, {}).get("__file__")
        if file not in in_use and isinstance(origin, str) and "-packages/" in origin:
            source = f"{ROOT}/{file}"
            if not (takes_equal_copies and os.path.isfile(source) and filecmp.cmp(origin, source, shallow=False)):
                yield file


def loaded_from_another_checkout(changed: Sequence[str]) -> Iterator[str]:
    """The changed files whose namesakes were loaded from another copy of the repository, through an editable install."""
    files = [names.get("__file__") for _, names in _loaded_modules()]
    in_use = {in_workspace(file) for file in files}
    elsewhere = [
        file for file in files if isinstance(file, str) and not in_workspace(file) and "-packages/" not in file
    ]
    for file in changed:
        roots = (other[: -len(file)] for other in elsewhere if other.endswith(f"/{file}"))
        if file not in in_use and any(os.path.lexists(f"{root}.git") for root in roots):
            yield file


def is_called_by_pytest() -> bool:
    """Whether the hook that asks was called by pytest itself, and not by a plugin."""
    frame: FrameType | None = sys._getframe(2)
    while frame and frame.f_globals.get("__name__", "").startswith("pluggy"):
        frame = frame.f_back
    return frame is not None and frame.f_globals.get("__name__", "").startswith("_pytest.")
