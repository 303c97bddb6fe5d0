"""Binding sockets without opening the server to strangers or harming what is there."""

import ipaddress
import os
import socket as sockets
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import zmq

from kaadar.errors import SettingError
from kaadar.server.settings import Settings
from kaadar.wire.link import Socket, make_socket, needs_ipv6

LINGER_MS = 500


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host in ("localhost", "ip6-localhost", "lo")


def host_and_port(address: str, option: str) -> tuple[str, int]:
    """Read [HOST:]PORT, where the host is loopback by default."""
    host, _, port = address.rpartition(":")
    if not (port.isdecimal() and int(port) < 2**16):
        raise SettingError(f"{option} takes a port, or HOST:PORT; got {address!r}")
    return host.strip("[]") or "127.0.0.1", int(port)


@contextmanager
def listener(
    context: "zmq.Context[Socket]", kind: int, options: dict[int, int], key: Path | None
) -> Iterator[Socket]:
    """A socket that is ready to be bound."""
    with make_socket(context, kind) as socket:
        for option, value in {zmq.LINGER: LINGER_MS, zmq.BACKLOG: 1024, **options}.items():
            socket.set(option, value)
        if key is not None:
            from kaadar.wire.keys import read_pair  # zmq.auth is slow to import

            socket.curve_publickey, socket.curve_secretkey = read_pair(key)
            socket.curve_server = True
        yield socket


@contextmanager
def bound(socket: Socket, endpoint: str, settings: Settings) -> Iterator[str]:
    """Bind, and give the endpoint with its port filled in."""
    path = _check(endpoint, open_to_all=settings.key is not None or settings.insecure)
    socket.ipv6 = needs_ipv6(endpoint)
    try:
        socket.bind(_by_address(endpoint, socket.ipv6 == 1))
    except zmq.ZMQError as error:
        cause = zmq.strerror(error.errno or 0)
        raise SettingError(f"cannot listen on {endpoint}: {cause}") from error
    try:
        yield socket.get_string(zmq.LAST_ENDPOINT)
    finally:
        if path is not None:
            path.unlink(missing_ok=True)


def _by_address(endpoint: str, ipv6: bool) -> str:
    """ZeroMQ binds to addresses and interfaces, but looks up no names."""
    host, _, port = endpoint.removeprefix("tcp://").rpartition(":")
    if not endpoint.startswith("tcp://") or host[:1] in "*[":
        return endpoint
    try:
        address = sockets.getaddrinfo(host, None, sockets.AF_INET6 if ipv6 else sockets.AF_INET)
    except (OSError, UnicodeError):
        return endpoint
    return f"tcp://[{address[0][4][0]}]:{port}" if ipv6 else f"tcp://{address[0][4][0]}:{port}"


def _check(endpoint: str, open_to_all: bool) -> Path | None:
    """Refuse an unsafe endpoint. Gives the file that binding it will make, if any."""
    transport, _, address = endpoint.partition("://")
    if transport == "ipc":
        return _check_path(address)
    host, _, port = address.rpartition(":")
    if transport != "tcp" or not (port == "*" or (port.isdecimal() and int(port) < 2**16)):
        raise SettingError(
            f"{endpoint!r} is no endpoint like tcp://127.0.0.1:5555 or ipc:///run/kaadar/frames"
        )
    if not (open_to_all or is_loopback(host)):
        raise SettingError(
            f"{endpoint} is beyond loopback, so anyone could send and listen: "
            "give --key and --allow (see `kaadar keygen`), or --insecure"
        )
    return None


def _check_path(address: str) -> Path | None:
    if sys.platform == "win32":
        raise SettingError("on Windows, listen on an endpoint like tcp://127.0.0.1:5555")
    if len(os.fsencode(address)) > zmq.IPC_PATH_MAX_LEN:
        raise SettingError(f"an ipc path ends at {zmq.IPC_PATH_MAX_LEN} bytes: {address}")
    if address.startswith("@"):  # an abstract name, which has no file
        return None
    # ZeroMQ deletes whatever lies at the path, which is right only for a dead server's socket.
    path = Path(address)
    if os.path.lexists(path):
        if not path.is_socket():
            raise SettingError(f"{path} exists and is not a socket; listening would delete it")
        with sockets.socket(sockets.AF_UNIX) as probe:
            probe.settimeout(1)
            try:
                probe.connect(address)
            except ConnectionRefusedError:
                return path
        raise SettingError(f"another server is listening on {path}")
    return path
