"""The requests and replies that both clients have in common."""

from __future__ import annotations

import os
import uuid
from collections.abc import Mapping
from pathlib import Path

import grpc

from ._connection import GateError
from .v1 import gate_pb2 as api

File = str | os.PathLike[str]


def request_id() -> str:
    return uuid.uuid4().hex


def create(
    task_id: str, workspace: File, contract: File | None, contract_text: str | None, labels: Mapping[str, str] | None
) -> api.CreateTaskRequest:
    if contract is not None and contract_text is not None:
        raise ValueError("give `contract` or `contract_text`, and not both")
    folder = Path(workspace).resolve()
    text, path = (contract_text, "") if contract_text is not None else read_contract(contract or folder / "gate.toml")
    return api.CreateTaskRequest(
        task_id=task_id,
        contract=text,
        contract_path=path,
        workspace=str(folder),
        start=True,
        labels=labels,
        request_id=request_id(),
    )


def resume(task_id: str, by: str, contract: File | None, relock: bool) -> api.ResumeTaskRequest:
    text, path = read_contract(contract) if contract else (None, "")
    return api.ResumeTaskRequest(
        task_id=task_id, by=by, contract=text, contract_path=path, relock=relock, request_id=request_id()
    )


def read_contract(file: File) -> tuple[str, str]:
    path = Path(file).absolute()
    try:
        return path.read_text(encoding="utf-8"), str(path)
    except (OSError, UnicodeDecodeError) as error:
        raise GateError(grpc.StatusCode.INVALID_ARGUMENT, f"can't read the contract {path}: {error}") from None


def verdict_of(task: api.Task, attempt: int) -> api.Verdict:
    for verdict in task.attempts:
        if verdict.attempt == attempt:
            return verdict
    raise GateError(grpc.StatusCode.ABORTED, f"the task `{task.task_id}` was cancelled before it had a verdict")
