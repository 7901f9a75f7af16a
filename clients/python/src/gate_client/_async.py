from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, TypeVar

import grpc

from . import _messages, _upload, _variables
from ._connection import OPTIONS, PAUSE, PLAIN_OPTIONS, Patience, find_runner
from ._messages import File, request_id
from .v1 import gate_pb2 as api
from .v1.gate_pb2_grpc import GateServiceStub

if TYPE_CHECKING:
    from .v1.gate_pb2_grpc import GateServiceAsyncStub

Reply = TypeVar("Reply")


class AsyncGate:
    """`Gate` for asyncio. Make it inside the event loop that uses it."""

    def __init__(self, address: str | None = None, token: str | None = None, *, patience: float = 60) -> None:
        self._endpoint, self._patience = find_runner(address, token), patience
        target, tls = self._endpoint.target, self._endpoint.tls
        self._channel = (
            grpc.aio.secure_channel(target, tls, OPTIONS) if tls else grpc.aio.insecure_channel(target, PLAIN_OPTIONS)
        )
        self.stub: GateServiceAsyncStub = GateServiceStub(self._channel)
        self.metadata = self._endpoint.metadata

    async def dispatch(
        self,
        task_id: str,
        workspace: File = ".",
        *,
        contract: File | None = None,
        contract_text: str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> api.CreateTaskResponse:
        request = _messages.create(task_id, workspace, contract, contract_text, labels)
        if not self._endpoint.tls:
            await self._add_variables(request)
            return await self._call(self.stub.CreateTask, request)
        token = await asyncio.to_thread(_upload.dispatch, self._endpoint, request)
        return api.CreateTaskResponse(task=await self.task(task_id), task_token=token)

    async def submit(self, task_id: str) -> api.Verdict:
        if self._endpoint.tls:
            attempt = await asyncio.to_thread(_upload.submit, self._endpoint, task_id)
        else:
            request = api.SubmitTaskRequest(task_id=task_id, request_id=request_id())
            attempt = (await self._call(self.stub.SubmitTask, request)).attempt
        return _messages.verdict_of(await self.task(task_id, wait=api.WAIT_VERDICT), attempt)

    async def task(self, task_id: str, *, wait: api.Wait.ValueType = api.WAIT_UNSPECIFIED) -> api.Task:
        return (await self._call(self.stub.GetTask, api.GetTaskRequest(task_id=task_id, wait=wait))).task

    async def dispute(self, task_id: str, reason: str) -> api.Task:
        request = api.DisputeTaskRequest(task_id=task_id, reason=reason, request_id=request_id())
        return (await self._call(self.stub.DisputeTask, request)).task

    async def resume(
        self, task_id: str, *, by: str = "", contract: File | None = None, relock: bool = False
    ) -> api.Task:
        request = _messages.resume(task_id, by, contract, relock)
        if not self._endpoint.tls:
            if contract:
                await self._add_variables(request)
            return (await self._call(self.stub.ResumeTask, request)).task
        await asyncio.to_thread(_upload.resume, self._endpoint, request)
        return await self.task(task_id)

    async def cancel(self, task_id: str, *, by: str = "") -> api.Task:
        return (
            await self._call(
                self.stub.CancelTask, api.CancelTaskRequest(task_id=task_id, by=by, request_id=request_id())
            )
        ).task

    async def report(self, task_id: str) -> str:
        return (await self._call(self.stub.GetReport, api.GetReportRequest(task_id=task_id))).markdown

    async def close(self) -> None:
        await self._channel.close()

    async def __aenter__(self) -> AsyncGate:  # noqa: PYI034 - Self came with Python 3.11
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _add_variables(self, request: _variables.Request) -> None:
        answer = await self._call(self.stub.CreateTask, _variables.question(request))
        _variables.add(request, answer.pass_env)

    async def _call(self, method: Callable[..., Awaitable[Reply]], request: object) -> Reply:
        patience = Patience(self._endpoint, self._patience)
        while True:
            try:
                return await method(request, metadata=self.metadata)
            except grpc.RpcError as error:
                patience.bear(error)
            await asyncio.sleep(PAUSE)
