"""Which of this process's variables go with a contract."""

from __future__ import annotations

import os
from collections.abc import Iterable

from .v1 import gate_pb2 as api

# Those that say where tools are. No other value leaves this process, unless the contract names it.
# crates/languages/tests/variables.rs compares them with the languages' tables.
TOOL_VARIABLES = (
    *("PATH", "HOME", "PYENV_ROOT", "PYENV_VERSION", "CARGO_HOME", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN"),
    *("GOPATH", "GOMODCACHE", "JAVA_HOME"),
    *("VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT", "HATCH_DATA_DIR", "WORKON_HOME"),
    *("POETRY_CACHE_DIR", "POETRY_CONFIG_DIR", "POETRY_VIRTUALENVS_PATH"),
    *("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "COREPACK_HOME", "YARN_GLOBAL_FOLDER", "YARN_CACHE_FOLDER"),
)
Request = api.CreateTaskRequest | api.ResumeTaskRequest


def question(request: Request) -> api.CreateTaskRequest:
    """Has the daemon read the contract, and answer with its `pass_env`."""
    return api.CreateTaskRequest(
        task_id=request.task_id, contract=request.contract, contract_path=request.contract_path, validate_only=True
    )


def add(request: Request, pass_env: Iterable[str]) -> None:
    # Whatever the daemon answers, it gets no value that the contract does not mention.
    named = [name for name in pass_env if name in request.contract]
    for name in (*TOOL_VARIABLES, *named):
        if name in os.environ and is_text(os.environ[name]):
            request.environment[name] = os.environ[name]
    others = (name for name, value in os.environ.items() if value and name not in request.environment)
    request.withheld_variables.extend(filter(is_text, others))


def is_text(value: str) -> bool:
    """Python has surrogates for bytes that are no UTF-8, and protobuf refuses those."""
    return not any("\ud800" <= character <= "\udfff" for character in value)
