from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import TypeVar

import grpc

from . import _messages, _upload, _variables
from ._connection import OPTIONS, PAUSE, PLAIN_OPTIONS, Patience, find_runner
from ._messages import File, request_id
from .v1 import gate_pb2 as api
from .v1.gate_pb2_grpc import GateServiceStub

Reply = TypeVar("Reply")


class Gate:
    """A connection to a runner, by default the one that the `gate` program would use.

    A call is repeated for `patience` seconds while the runner is away, and takes effect once. For the calls that have
    no method here, use `stub` with `metadata`.
    """

    def __init__(self, address: str | None = None, token: str | None = None, *, patience: float = 60) -> None:
        self._endpoint, self._patience = find_runner(address, token), patience
        target, tls = self._endpoint.target, self._endpoint.tls
        self._channel = (
            grpc.secure_channel(target, tls, OPTIONS) if tls else grpc.insecure_channel(target, PLAIN_OPTIONS)
        )
        self.stub, self.metadata = GateServiceStub(self._channel), self._endpoint.metadata

    def dispatch(
        self,
        task_id: str,
        workspace: File = ".",
        *,
        contract: File | None = None,
        contract_text: str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> api.CreateTaskResponse:
        """Freezes the baseline and the contract, by default the workspace's `gate.toml`. The brief is in `task`."""
        request = _messages.create(task_id, workspace, contract, contract_text, labels)
        if not self._endpoint.tls:
            self._add_variables(request)
            return self._call(self.stub.CreateTask, request)
        token = _upload.dispatch(self._endpoint, request)
        return api.CreateTaskResponse(task=self.task(task_id), task_token=token)

    def submit(self, task_id: str) -> api.Verdict:
        """Freezes the workspace, and waits for its verdict."""
        if self._endpoint.tls:
            attempt = _upload.submit(self._endpoint, task_id)
        else:
            request = api.SubmitTaskRequest(task_id=task_id, request_id=request_id())
            attempt = (self._call(self.stub.SubmitTask, request)).attempt
        return _messages.verdict_of(self.task(task_id, wait=api.WAIT_VERDICT), attempt)

    def task(self, task_id: str, *, wait: api.Wait.ValueType = api.WAIT_UNSPECIFIED) -> api.Task:
        return self._call(self.stub.GetTask, api.GetTaskRequest(task_id=task_id, wait=wait)).task

    def dispute(self, task_id: str, reason: str) -> api.Task:
        request = api.DisputeTaskRequest(task_id=task_id, reason=reason, request_id=request_id())
        return self._call(self.stub.DisputeTask, request).task

    def resume(self, task_id: str, *, by: str = "", contract: File | None = None, relock: bool = False) -> api.Task:
        request = _messages.resume(task_id, by, contract, relock)
        if not self._endpoint.tls:
            if contract:
                self._add_variables(request)
            return (self._call(self.stub.ResumeTask, request)).task
        _upload.resume(self._endpoint, request)
        return self.task(task_id)

    def cancel(self, task_id: str, *, by: str = "") -> api.Task:
        return self._call(
            self.stub.CancelTask, api.CancelTaskRequest(task_id=task_id, by=by, request_id=request_id())
        ).task

    def report(self, task_id: str) -> str:
        return self._call(self.stub.GetReport, api.GetReportRequest(task_id=task_id)).markdown

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Gate:  # noqa: PYI034 - Self came with Python 3.11
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _add_variables(self, request: _variables.Request) -> None:
        answer = self._call(self.stub.CreateTask, _variables.question(request))
        _variables.add(request, answer.pass_env)

    def _call(self, method: Callable[..., Reply], request: object) -> Reply:
        patience = Patience(self._endpoint, self._patience)
        while True:
            try:
                return method(request, metadata=self.metadata)
            except grpc.RpcError as error:
                patience.bear(error)
            time.sleep(PAUSE)
