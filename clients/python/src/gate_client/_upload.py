"""The calls that send files to a runner on another machine. The `gate` program makes them, since it knows which."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
from typing import Any

import grpc

from ._connection import Endpoint, GateError
from .v1 import gate_pb2 as api

WRONG_USAGE = 2


def dispatch(endpoint: Endpoint, request: api.CreateTaskRequest) -> str:
    """Returns the task's token."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as text:
        print(request.contract, end="", file=text, flush=True)
        options = [f"--workspace={request.workspace}", f"--contract={request.contract_path or text.name}"]
        options += [f"--label={key}={value}" for key, value in request.labels.items()]
        return str(run_gate(endpoint, "dispatch", request.task_id, options)["task_token"])


def submit(endpoint: Endpoint, task_id: str) -> int:
    """Returns the attempt's number."""
    return int(run_gate(endpoint, "submit", task_id, ["--no-wait"])["attempt"])


def resume(endpoint: Endpoint, request: api.ResumeTaskRequest) -> None:
    options = [f"--by={request.by}", *(["--relock"] if request.relock else [])]
    options += [f"--contract={request.contract_path}"] if request.contract_path else []
    run_gate(endpoint, "resume", request.task_id, options)


def run_gate(endpoint: Endpoint, command: str, task_id: str, options: list[str]) -> dict[str, Any]:
    variables = {**os.environ, "GATE_ADDR": f"https://{endpoint.target}", "GATE_TOKEN": endpoint.token}
    line = ["gate", command, "--json", *options, "--", task_id]
    try:
        ran = subprocess.run(line, env=variables, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, check=False)
        document: dict[str, Any] = json.loads(ran.stdout)
    except (OSError, ValueError) as error:
        problem = f"uploading to {endpoint.target} takes the `gate` program, which did not run: {error}"
        raise GateError(grpc.StatusCode.FAILED_PRECONDITION, problem) from None
    if "error" in document:
        code = grpc.StatusCode.INVALID_ARGUMENT if ran.returncode == WRONG_USAGE else grpc.StatusCode.UNKNOWN
        raise GateError(code, document["error"])
    return document
