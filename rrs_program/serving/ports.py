"""Where the servers listen."""

import ipaddress
import socket
from contextlib import ExitStack

from rrs_program.errors import InputError
from rrs_program.serving.commands import LOOPBACK


def claim(host: str, port: int, more: int = 0) -> tuple[str, list[int]]:
    """Check that the port is free. Gives the host as an address, and `more` other free ports on loopback."""
    with ExitStack() as held:
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            address = held.enter_context(socket.create_server((host, port), family=family)).getsockname()[0]
        except OSError as error:
            cause = str(error.strerror).partition(" (while")[0].lower()
            raise InputError(f"cannot listen on port {port} of {host} ({cause}): change --port or --host") from error
        return address, [held.enter_context(socket.create_server((LOOPBACK, 0))).getsockname()[1] for _ in range(more)]


def is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback


def bracketed(address: str) -> str:
    return f"[{address}]" if ":" in address else address


def url(address: str, port: int) -> str:
    """Where this machine reaches a server that listens on `address`."""
    address = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(address, address)
    return f"http://{bracketed(address)}:{port}"
