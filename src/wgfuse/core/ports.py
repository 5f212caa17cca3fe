"""What every server needs: a port, and to know whether a request was meant for it."""

import errno
import ipaddress
import os
import socket
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from wgfuse.core.errors import WgfuseError


@contextmanager
def claim(host: str, port: int) -> Iterator[socket.socket]:
    """Listens at once, as a port that is only bound can still be taken by another."""
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise WgfuseError(f"There is no host {host!r}. Give an address of this machine.") from None
    family, kind, _, _, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    # asyncio sends small writes without delay only if the socket names its protocol.
    with socket.socket(family, kind, socket.IPPROTO_TCP) as listener:
        if os.name == "posix":  # On Windows this would let two servers share the port.
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            listener.bind(address)
            listener.listen()
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                raise WgfuseError(
                    f"Port {port} of {host} is in use. Choose another with --port, or any free "
                    "one with --port 0."
                ) from None
            raise WgfuseError(
                f"Cannot listen on port {port} of {host}: {error.strerror}. Choose another --host "
                "or --port."
            ) from None
        yield listener


def url_of(listener: socket.socket) -> str:
    address, port = listener.getsockname()[:2]
    return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(name)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def is_loopback(name: str) -> bool:
    address = _address(name)
    return address is not None and address.is_loopback


def is_ours(host: str, names: Collection[str]) -> bool:
    """A page can point its own name at 127.0.0.1, but the Host header still has that name."""
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    known = {"localhost", *map(str.lower, names)}
    return _address(name) is not None or not known.isdisjoint({name.lower(), "*"})
