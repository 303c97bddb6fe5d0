"""Binding sockets without opening the server to strangers or harming what is there."""

import ipaddress
import logging
import os
import socket as sockets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import zmq

from kaadar.errors import SettingError
from kaadar.server.settings import Settings
from kaadar.wire.link import Socket, make_socket

log = logging.getLogger(__name__)

LINGER_MS = 500


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host in ("localhost", "lo")


@contextmanager
def authenticating(context: "zmq.Context[Socket]", settings: Settings) -> Iterator[None]:
    """Check clients' keys. This must begin before binding: until then CURVE lets everyone in."""
    if settings.key is None and settings.allow is None:
        yield
        return
    if settings.key is None or settings.allow is None:
        raise SettingError("encryption needs both --key and --allow, the folder of client keys")
    from zmq.auth.thread import ThreadAuthenticator  # slow to import

    quiet = logging.getLogger(f"{__name__}.zap")
    quiet.disabled = True
    authenticator = ThreadAuthenticator(context, log=quiet)
    authenticator.configure_curve_callback("*", _AllowedKeys(settings.allow))
    authenticator.start()
    try:
        yield
    finally:
        authenticator.stop()


class _AllowedKeys:
    """Reads the folder at each handshake, so that keys come and go without a restart."""

    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise SettingError(f"--allow needs a folder of .key files, and {folder} is none")
        self._folder = folder

    def callback(self, domain: str, key: bytes) -> bool:
        from kaadar.wire.keys import read_public

        for path in self._folder.glob("*.key"):
            try:
                if read_public(path) == key:
                    return True
            except SettingError as error:
                log.warning("%s", error)
        log.warning("turned away a client whose key is not in %s", self._folder)
        return False


@contextmanager
def listening(
    context: "zmq.Context[Socket]",
    kind: int,
    endpoint: str,
    options: dict[int, int],
    settings: Settings,
) -> Iterator[Socket]:
    path = _check(endpoint, open_to_all=settings.key is not None or settings.insecure)
    with make_socket(context, kind, endpoint) as socket:
        for option, value in {zmq.LINGER: LINGER_MS, zmq.BACKLOG: 1024, **options}.items():
            socket.set(option, value)
        if settings.key is not None:
            from kaadar.wire.keys import read_pair

            socket.curve_publickey, socket.curve_secretkey = read_pair(settings.key)
            socket.curve_server = True
        try:
            socket.bind(endpoint.replace("//localhost:", "//127.0.0.1:"))
        except zmq.ZMQError as error:
            raise SettingError(
                f"cannot listen on {endpoint}: {zmq.strerror(error.errno or 0)}"
            ) from error
        try:
            yield socket
        finally:
            if path is not None:
                path.unlink(missing_ok=True)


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
