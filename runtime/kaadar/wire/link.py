"""A connecting socket that knows when its connection broke, and why a handshake failed."""

import errno
import itertools
import os
import socket as sockets
import struct
import sys
import weakref
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

import zmq

from kaadar.errors import HandshakeError, KaadarError, SettingError

Socket = zmq.Socket[bytes]

# pyzmq's flags are enums, and combining those costs as much as the call that takes them.
NOBLOCK, SNDMORE, POLLIN = int(zmq.NOBLOCK), int(zmq.SNDMORE), int(zmq.POLLIN)

_NOT_ALLOWED = zmq.EVENT_HANDSHAKE_FAILED_AUTH
_FAILED = zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
_WATCHED = zmq.EVENT_DISCONNECTED | zmq.EVENT_HANDSHAKE_SUCCEEDED | _NOT_ALLOWED | _FAILED
# A server that dies during the handshake looks the same as a wrong key, but only once.
_FAILURES_THAT_MEAN_KEYS = 3
_monitors = itertools.count()

MOST_SOCKETS = 2**15  # ZeroMQ's own limit of 1,023 would stop a process at its 341st link
# A process that comes near the least of the usual soft limits on open files has it raised.
CROWDED_DESCRIPTORS = 192


def is_readable(socket: Socket) -> bool:
    return bool(socket.get(zmq.EVENTS) & POLLIN)  # type: ignore[operator]


def watch(socket: Socket, events: int) -> Socket:
    """A socket that receives another's events."""
    with ExitStack() as opened:
        monitor = opened.enter_context(socket.context.socket(zmq.PAIR))
        monitor.linger = monitor.rcvhwm = 0  # a full queue of events would stop all of ZeroMQ
        socket.monitor(address := f"inproc://events-{next(_monitors)}", events)
        monitor.connect(address)
        opened.pop_all()
    return monitor


def make_socket(context: "zmq.Context[Socket]", kind: int) -> Socket:
    socket = context.socket(kind)
    socket.linger = 0
    # ZeroMQ's own heartbeats lose frames under back-pressure; TCP's do not.
    socket.tcp_keepalive, socket.tcp_keepalive_idle = 1, 10
    socket.tcp_keepalive_intvl, socket.tcp_keepalive_cnt = 5, 3
    return socket


def needs_ipv6(endpoint: str) -> bool:
    """With IPv6 on, ZeroMQ tries only a name's IPv6 address, so it is on only where it must be."""
    transport, _, address = endpoint.partition("://")
    host = address.rpartition(":")[0]
    if transport != "tcp" or host == "*" or host.startswith("["):
        return transport == "tcp"
    try:
        return all(found[0] == sockets.AF_INET6 for found in sockets.getaddrinfo(host, None))
    except (OSError, UnicodeError):
        return False  # an interface, or a name that has no address yet


def raise_descriptor_limit() -> int:
    """Raise the soft limit on open files to the hard one, and give it."""
    if sys.platform == "win32":
        return MOST_SOCKETS
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # macOS states a hard limit that it does not grant
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
        soft = hard
    return soft if soft > 0 else MOST_SOCKETS


@cache
def _context(process: int) -> "zmq.Context[Socket]":
    context: zmq.Context[Socket] = zmq.Context()
    context.set(zmq.MAX_SOCKETS, min(MOST_SOCKETS, context.get(zmq.SOCKET_LIMIT)))
    return context


class Link:
    def __init__(
        self,
        kind: int,
        endpoint: str,
        key: str | Path | None = None,
        server_key: str | Path | None = None,
        configure: Callable[[Socket], None] = lambda socket: None,
    ) -> None:
        self.endpoint = endpoint
        self.unusable: str | None = None  # why, once it is
        self.before_closing: Callable[[], None] = lambda: None  # for whoever watches the socket
        self._kind = kind
        self._configure = configure
        self._keys = _read_keys(key, server_key)
        self._failures = 0
        self._ever_shook_hands = False
        self._ipv6 = needs_ipv6(endpoint)
        self.connected = False  # as of the last call to `broke`
        self.socket, self.monitor = self._open()
        _links.add(self)

    def _open(self) -> tuple[Socket, Socket]:
        with ExitStack() as opened:
            try:
                socket = opened.enter_context(make_socket(_context(os.getpid()), self._kind))
                if socket.fileno() > CROWDED_DESCRIPTORS:
                    raise_descriptor_limit()
                monitor = opened.enter_context(watch(socket, _WATCHED))
                socket.ipv6 = self._ipv6
                for option, value in self._keys.items():
                    socket.set(option, value)
                self._configure(socket)
                socket.connect(self.endpoint)
            except zmq.ZMQError as error:
                raise self._cannot_open(error.errno or 0) from error
            opened.pop_all()
        return socket, monitor

    def _cannot_open(self, number: int) -> KaadarError:
        cause = f"cannot connect to {self.endpoint!r} ({zmq.strerror(number)})"
        if number in (errno.EMFILE, errno.ENFILE):
            return KaadarError(
                f"{cause}; each client takes four descriptors, so close some clients or raise "
                "the limit on open files (ulimit -n)"
            )
        return SettingError(
            f"{cause}; an endpoint looks like tcp://127.0.0.1:5555 or ipc:///run/kaadar/frames"
        )

    def reopen(self) -> None:
        """Start afresh. ZeroMQ retries neither some failed handshakes nor a half-open link."""
        self.before_closing()
        old = self.socket, self.monitor  # closed last, so that an interrupt leaves a socket
        self.socket, self.monitor = self._open()
        self.connected = False
        _close(*old)

    def close(self) -> None:
        if not self.unusable:
            self.unusable = "closed"
            self.before_closing()
            _close(self.socket, self.monitor)

    def broke(self) -> bool:
        """Say whether the connection was lost since the last call. Raise if keys are the cause."""
        broke = failed = False
        while is_readable(self.monitor):
            (event,) = struct.unpack_from("=H", self.monitor.recv_multipart()[0])
            # A socket of the wrong kind only hangs up, with no word about the handshake.
            failed = not self.connected and event != zmq.EVENT_HANDSHAKE_SUCCEEDED
            self.connected = event == zmq.EVENT_HANDSHAKE_SUCCEEDED
            if self.connected:
                self._failures, self._ever_shook_hands = 0, True
                continue
            broke = True
            if event == _NOT_ALLOWED:
                self.reopen()
                raise HandshakeError(
                    f"{self.endpoint} does not allow this client's key; "
                    "copy its .key file into the server's --allow folder"
                )
        self._failures += failed
        if broke and self._failures >= _FAILURES_THAT_MEAN_KEYS and not self._ever_shook_hands:
            self.reopen()
            raise HandshakeError(self.diagnosis())
        return broke

    def diagnosis(self) -> str:
        """The likeliest reason for silence."""
        if not self._failures:
            return f"no answer from {self.endpoint}; is `kaadar serve` running there?"
        cause = (
            "the server key is wrong, or the server uses no keys"
            if self._keys
            else "the server needs keys (--key and --server-key)"
        )
        return (
            f"the handshake with {self.endpoint} failed: either that is another kind of socket "
            f"(are the ports for frames and decisions swapped?), or {cause}, or it has no room for "
            "a connection"
        )


def _close(socket: Socket, monitor: Socket) -> None:
    socket.disable_monitor()
    monitor.close()
    socket.close()


def _disown_links() -> None:
    """In a forked child, ZeroMQ answers every call on an inherited socket with "try again"."""
    for link in _links:
        link.unusable = link.unusable or "from the parent process; make a new one after forking"


_links: "weakref.WeakSet[Link]" = weakref.WeakSet()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_disown_links)


def _read_keys(key: str | Path | None, server_key: str | Path | None) -> dict[int, bytes]:
    if key is None and server_key is None:
        return {}
    if key is None or server_key is None:
        raise SettingError("encryption needs both this client's key and the server key")
    from kaadar.wire import keys  # zmq.auth is slow to import

    public, secret = keys.read_pair(key)
    return {
        zmq.CURVE_PUBLICKEY: public,
        zmq.CURVE_SECRETKEY: secret,
        zmq.CURVE_SERVERKEY: keys.read_public(server_key),
    }
