"""Watches unittest's loader, which turns a module that fails or skips into a test that names neither file nor error."""

from __future__ import annotations

import sys
import unittest
from importlib.machinery import PathFinder
from types import FrameType
from typing import Any, Sequence

import gate_origins
import gate_outcomes
from gate_channel import send

_loader: Any = unittest.loader


class Loading:
    """A finder that finds nothing. It notes the files that the loader asks for."""

    def __init__(self) -> None:
        self.is_on = True
        self.file = ""
        # What each file has failed to import.
        self.failed_imports: dict[str, list[dict[str, Any]]] = {}

    def watch(self) -> None:
        sys.meta_path[:0] = [self, gate_outcomes.imports]
        make_failed, make_skipped = _loader._make_failed_test, _loader._make_skipped_test
        load_name = unittest.TestLoader.loadTestsFromName

        def failed(name: str, exception: Exception, suite_class: Any, message: str) -> Any:
            suite, message = make_failed(name, exception, suite_class, message)
            self._mark(suite, name, gate_outcomes.failure(sys.exc_info()[1] or exception))
            return suite, message

        def skipped(name: str, exception: Exception, suite_class: Any) -> Any:
            suite = make_skipped(name, exception, suite_class)
            self._mark(suite, name, gate_outcomes.skips.take(exception, []))
            return suite

        # By itself it survives only an ImportError.
        def load(loader: unittest.TestLoader, name: str, module: Any = None) -> Any:
            if not self.is_on:
                return load_name(loader, name, module)
            try:
                return load_name(loader, name, module)
            except unittest.SkipTest as skip:
                return skipped(name, skip, loader.suiteClass)
            except Exception as error:  # noqa: BLE001 - whatever a module raises
                return failed(name, error, loader.suiteClass, name)[0]

        _loader._make_failed_test, _loader._make_skipped_test = failed, skipped
        unittest.TestLoader.loadTestsFromName = load  # type: ignore[method-assign,assignment]

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> None:
        frame: FrameType | None = sys._getframe(1)
        while frame and "importlib" in frame.f_code.co_filename:
            frame = frame.f_back
        if not self.is_on or not frame or frame.f_globals is not vars(_loader):
            return
        spec = PathFinder.find_spec(name, path)
        if spec and spec.origin and gate_origins.in_workspace(spec.origin):
            self.finish_file()
            self.file = gate_outcomes.as_typed(spec.origin)
            send({"loading": self.file})

    def finish_file(self) -> None:
        self.failed_imports.setdefault(self.file, []).extend(gate_outcomes.imports.take_failures())
        self.file = ""

    def _mark(self, suite: Any, name: str, outcome: dict[str, Any]) -> None:
        # A module whose `load_tests` has failed is loaded. The file that was asked for last is any other's.
        loaded = getattr(sys.modules.get(name), "__file__", None)
        file = gate_outcomes.as_typed(loaded) if loaded else self.file or name.replace(".", "/")
        # A package stands for all that is in it.
        if file.endswith("/__init__.py"):
            file = file.rpartition("/")[0]
        for test in suite:
            test.gate_unloaded = {"id": file, "outcome": outcome}
