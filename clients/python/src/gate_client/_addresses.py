"""Where a TCP address leads."""

from __future__ import annotations

import ipaddress
import re
import socket
from urllib.parse import urlsplit


def is_loopback(place: str) -> bool:
    """`place` is a host with or without a port. A name that merely resolves to the loopback is not one."""
    host = re.sub(r":\d+$", "", place).strip("[]")
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def leads_to(url: str, listen_address: str) -> bool:
    """Whether `url` names the server on this machine that listens at `listen_address`."""
    try:
        wanted, listening = urlsplit(url), urlsplit(f"//{listen_address}")
        port = wanted.port or (443 if wanted.scheme == "https" else 80)
        if port != listening.port:
            return False
        own = ipaddress.ip_address(listening.hostname or "")
        found = socket.getaddrinfo(wanted.hostname, port)
    except (OSError, ValueError):
        return False
    hosts = [(family, str(address[0])) for family, *_, address in found]
    return any(host == str(own) or (own.is_unspecified and is_here(family, host)) for family, host in hosts)


def is_here(family: int, host: str) -> bool:
    """Only an address of this machine can be bound."""
    try:
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.bind((host, 0))
    except OSError:
        return False
    return True
