"""Finds the runner as the `gate` program does, and decides when a call is repeated."""

from __future__ import annotations

import os
import shutil
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path

import grpc

from ._addresses import is_loopback, leads_to
from .v1 import gate_pb2 as api
from .v1.gate_pb2_grpc import GateServiceStub

OPTIONS: list[tuple[str, int | str]] = [
    # A task carries all of its verdicts.
    ("grpc.max_receive_message_length", 256 << 20),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
]
# The socket's path is no valid authority, and a proxy would get the token in clear.
PLAIN_OPTIONS = [*OPTIONS, ("grpc.default_authority", "localhost"), ("grpc.enable_http_proxy", 0)]
PAUSE = 0.1


class GateError(Exception):
    """A call failed. A rejection is no error: it is a verdict."""

    def __init__(self, code: grpc.StatusCode, message: str) -> None:
        super().__init__(code, message)
        self.code, self.message = code, message

    def __str__(self) -> str:
        return self.message


@dataclass(frozen=True)
class Endpoint:
    target: str
    token: str = field(repr=False)
    # With TLS, the runner is taken to be on another machine.
    tls: grpc.ChannelCredentials | None = None

    @property
    def metadata(self) -> tuple[tuple[str, str], ...]:
        return (("authorization", f"Bearer {self.token}"),)


def find_runner(address: str | None, token: str | None) -> Endpoint:
    state = os.environ.get("XDG_STATE_HOME", "")
    usual = (Path(state) if os.path.isabs(state) else Path.home() / ".local/state") / "gate"
    home = Path(os.environ.get("GATE_HOME") or usual).absolute()
    address = address or os.environ.get("GATE_ADDR")
    if not address:
        address = f"unix://{home}/gate.sock"
        # Any of its commands starts a runner if none is up.
        if program := shutil.which("gate"):
            subprocess.run(
                [program, "list", "--limit", "1"], stdin=subprocess.DEVNULL, capture_output=True, check=False
            )
    if not address.startswith(("unix://", "http://", "https://")):
        raise GateError(
            grpc.StatusCode.INVALID_ARGUMENT, f"the address is `{address}`; write unix:///path or https://host:port"
        )
    scheme, _, place = address.rstrip("/").partition("://")
    if scheme == "http" and not is_loopback(place):
        problem = f"the address is `{address}`, over which the token would travel in clear. Write https://{place}"
        raise GateError(grpc.StatusCode.INVALID_ARGUMENT, problem)
    token = token or os.environ.get("GATE_TOKEN")
    if not token:
        return own_daemon(home, scheme, place)
    tls = trusted_authorities() if scheme == "https" else None
    return Endpoint(address if scheme == "unix" else place, token.strip(), tls)


def own_daemon(home: Path, scheme: str, place: str) -> Endpoint:
    """The admin token goes only through the socket of the folder that it is from, whatever names that daemon."""
    own_socket = home / "gate.sock"
    if scheme == "unix":
        if os.path.realpath(place) == os.path.realpath(own_socket):
            return Endpoint(f"unix://{own_socket}", admin_token(home))
        if not os.path.exists(place):
            raise GateError(
                grpc.StatusCode.UNAVAILABLE, f"no runner answers at unix://{place}, and GATE_TOKEN is not set"
            )
    elif own_socket.exists():
        own = Endpoint(f"unix://{own_socket}", admin_token(home))
        if leads_to(f"{scheme}://{place}", listen_address(own)):
            return own
    raise GateError(
        grpc.StatusCode.UNAUTHENTICATED,
        f"GATE_TOKEN is not set, and {scheme}://{place} is not the gate-runner of {home}, whose admin token goes to no "
        "other. Set GATE_TOKEN, or pass `token`",
    )


def admin_token(home: Path) -> str:
    try:
        return (home / "admin.token").read_text().strip()
    except OSError as error:
        problem = f"GATE_TOKEN is not set, and the admin token can't be read: {error}. Start gate-runner"
        raise GateError(grpc.StatusCode.UNAUTHENTICATED, problem) from None


def listen_address(daemon: Endpoint) -> str:
    """Empty if it has none, or is not running."""
    with grpc.insecure_channel(daemon.target, PLAIN_OPTIONS) as channel:
        try:
            about = GateServiceStub(channel).GetRunner(api.GetRunnerRequest(), metadata=daemon.metadata)
        except grpc.RpcError:
            return ""
    return about.listen_address


def trusted_authorities() -> grpc.ChannelCredentials:
    file = os.environ.get("GATE_CA")
    try:
        return grpc.ssl_channel_credentials(Path(file).read_bytes() if file else None)
    except OSError as error:
        raise GateError(grpc.StatusCode.INVALID_ARGUMENT, f"can't read GATE_CA: {error}") from None


class Patience:
    """Lets one call be repeated for as long as a runner may take to restart."""

    def __init__(self, endpoint: Endpoint, seconds: float) -> None:
        self.endpoint, self.seconds = endpoint, seconds
        self.first_failure = self.last_failure = float("-inf")

    def bear(self, error: grpc.RpcError) -> None:
        """Returns if the call is to be repeated."""
        if error.code() != grpc.StatusCode.UNAVAILABLE:
            raise GateError(error.code(), error.details() or error.code().name) from None
        now = time.monotonic()
        # A call that has been waiting for its verdict meets a new outage.
        if now - self.last_failure > 20 * PAUSE:
            self.first_failure = now
        self.last_failure = now
        if now - self.first_failure >= self.seconds:
            raise GateError(error.code(), f"no runner answers at {self.endpoint.target}: {error.details()}") from None
