"""Against the real runner, whose programs must be on the PATH."""

import asyncio
import inspect
import os
import signal
import socket
import subprocess
import threading
import time

import gate_client
import grpc
import pytest
from gate_client import AsyncGate, Gate, GateError, _variables
from gate_client.v1 import gate_pb2 as api

CONTRACT = "[artifacts]\nmin_lines = { 'notes.txt' = 2 }\n"


def eventually(has_happened):
    deadline = time.monotonic() + 120
    while not has_happened():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def home(tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("GATE_HOME", str(home))
    monkeypatch.setenv("GATE_DRAIN", "0s")
    yield home
    pid = home / "runner.pid"
    if pid.exists() and pid.read_text():
        os.kill(int(pid.read_text()), signal.SIGTERM)
        eventually(lambda: not pid.read_text())


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "gate.toml").write_text("\ufeff" + CONTRACT, newline="\r\n")
    return tmp_path


@pytest.fixture(params=[Gate, AsyncGate])
def connect(request, home):
    """Makes either kind of client, with methods that block."""
    loop, clients = asyncio.new_event_loop(), []

    class Client:
        def __init__(self, **options):
            async def make():
                return request.param(**options)

            self.inner = loop.run_until_complete(make())
            clients.append(self)

        def __getattr__(self, name):
            def call(*arguments, **options):
                result = getattr(self.inner, name)(*arguments, **options)
                return loop.run_until_complete(result) if inspect.isawaitable(result) else result

            return call

    yield Client
    for client in clients:
        client.close()
    loop.close()


def test_work_is_rejected_and_then_verified(connect, workspace):
    gate = connect()
    assert "at least 2 lines" in gate.dispatch("notes", workspace).task.brief
    (workspace / "notes.txt").write_text("one\n")
    verdict = gate.submit("notes")
    assert (verdict.state, verdict.code, verdict.retries_left) == (
        gate_client.TASK_STATE_REJECTED,
        "artifact-too-short",
        3,
    )
    (workspace / "notes.txt").write_text("one\ntwo\n")
    assert gate.submit("notes").state == gate_client.TASK_STATE_VERIFIED
    assert [verdict.attempt for verdict in gate.task("notes").attempts] == [1, 2]


def test_a_worker_disputes_and_only_the_admin_decides(connect, workspace):
    admin = connect()
    worker = connect(token=admin.dispatch("notes", workspace, contract_text="[artifacts]\npaths = ['a']").task_token)
    assert worker.dispute("notes", "no such file").state == gate_client.TASK_STATE_ESCALATED
    with pytest.raises(GateError) as refused:
        worker.resume("notes")
    assert refused.value.code == grpc.StatusCode.PERMISSION_DENIED
    assert "notes.txt" in admin.resume("notes", by="lead", contract=workspace / "gate.toml").brief
    assert admin.cancel("notes").state == gate_client.TASK_STATE_CANCELLED
    assert "`lead` resumed" in admin.report("notes")


def test_errors_name_their_cause(connect, workspace):
    gate = connect()
    with pytest.raises(GateError, match="tests"):
        gate.dispatch("slip", workspace, contract_text="[test]")
    with pytest.raises(GateError, match="absent.toml"):
        gate.dispatch("slip", workspace, contract="absent.toml")
    with pytest.raises(GateError, match="no runner answers"):
        connect(address=f"unix://{workspace}/none.sock", patience=0).task("slip")


def test_a_submission_outlives_the_runner(connect, home, workspace, tmp_path_factory):
    gate, signals = connect(), tmp_path_factory.mktemp("signals")
    wait = f"sandbox.read = ['{signals}']\n[integration]\ncommand = 'until [ -e {signals}/go ]; do sleep 0.05; done'"
    gate.dispatch("slow", workspace, contract_text=wait)
    (workspace / "work").touch()

    def restart():
        eventually(lambda: "verifying" in (home / "runner.log").read_text())
        os.kill(int((home / "runner.pid").read_text()), signal.SIGKILL)
        (signals / "go").touch()
        eventually(lambda: subprocess.run(["gate", "list"], capture_output=True, check=False).returncode == 0)

    restarting = threading.Thread(target=restart)
    restarting.start()
    verdict = gate.submit("slow")
    restarting.join()
    assert (verdict.state, verdict.attempt) == (gate_client.TASK_STATE_VERIFIED, 1)


def test_only_the_variables_that_a_contract_names_are_sent(connect, workspace, monkeypatch):
    for name in ("FIRST", "SECOND"):
        monkeypatch.setenv(name, f"made-up-{name}")
    gate, command = connect(), "integration.command = 'echo got $FIRST, $SECOND; false'\n"
    request = api.CreateTaskRequest(contract="FIRST")
    _variables.add(request, ["FIRST", "SECOND"])
    assert ("FIRST" in request.environment, "SECOND" in request.environment) == (True, False)
    assert "SECOND" in request.withheld_variables

    gate.dispatch("keys", workspace, contract_text=f"{command}sandbox.pass_env = ['FIRST']")
    (workspace / "gate.toml").write_text(f"{command}sandbox.pass_env = ['SECOND']")
    assert "got ***," in gate.submit("keys").evidence
    gate.dispute("keys", "it needs the other")
    gate.resume("keys", contract=workspace / "gate.toml")
    assert "got , ***" in gate.submit("keys").evidence


def test_the_admin_token_goes_only_to_its_own_daemon(connect, home, workspace, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    monkeypatch.setenv("GATE_LISTEN", f"127.0.0.1:{port}")
    connect().dispatch("notes", workspace)
    for address in (f"unix://{home}/../{home.name}/gate.sock", f"http://localhost:{port}"):
        assert connect(address=address).task("notes").task_id == "notes"
    with socket.create_server(("127.0.0.1", 0)) as stranger, pytest.raises(GateError, match="Set GATE_TOKEN"):
        connect(address=f"http://127.0.0.1:{stranger.getsockname()[1]}")
    with pytest.raises(GateError, match="in clear"):
        connect(address=f"http://0.0.0.0:{port}", token="made-up")
