"""A connecting socket that knows when its connection broke, and why a handshake failed."""

import itertools
import struct
from collections.abc import Callable
from pathlib import Path

import zmq

from kaadar.errors import HandshakeError, SettingError

Socket = zmq.Socket[bytes]

# pyzmq's flags are enums, and combining those costs as much as the call that takes them.
NOBLOCK, SNDMORE, POLLIN = int(zmq.NOBLOCK), int(zmq.SNDMORE), int(zmq.POLLIN)

_NOT_ALLOWED = zmq.EVENT_HANDSHAKE_FAILED_AUTH
_FAILED = zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
_WATCHED = zmq.EVENT_DISCONNECTED | zmq.EVENT_HANDSHAKE_SUCCEEDED | _NOT_ALLOWED | _FAILED
# A server that dies during the handshake looks the same as a wrong key, but only once.
_FAILURES_THAT_MEAN_KEYS = 3
_monitors = itertools.count()


def is_readable(socket: Socket) -> bool:
    return bool(socket.get(zmq.EVENTS) & POLLIN)  # type: ignore[operator]


def watch(socket: Socket, events: int) -> Socket:
    """A socket that receives another's events."""
    # pyzmq would name it after a descriptor, and that name may still be in use by a closed socket.
    return socket.get_monitor_socket(events, f"inproc://events-{next(_monitors)}")


def make_socket(context: "zmq.Context[Socket]", kind: int, endpoint: str) -> Socket:
    socket = context.socket(kind)
    socket.linger = 0
    socket.ipv6 = "[" in endpoint
    # ZeroMQ's own heartbeats lose frames under back-pressure; TCP's do not.
    socket.tcp_keepalive, socket.tcp_keepalive_idle = 1, 10
    socket.tcp_keepalive_intvl, socket.tcp_keepalive_cnt = 5, 3
    return socket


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
        self.before_closing: Callable[[], None] = lambda: None  # for whoever watches the socket
        self._kind = kind
        self._configure = configure
        self._keys = _read_keys(key, server_key)
        self._failures = 0
        self._ever_shook_hands = False
        self._open()

    def _open(self) -> None:
        self.connected = False  # as of the last call to `broke`
        self.socket = make_socket(zmq.Context.instance(), self._kind, self.endpoint)
        self.monitor = watch(self.socket, _WATCHED)
        for option, value in self._keys.items():
            self.socket.set(option, value)
        self._configure(self.socket)
        try:
            self.socket.connect(self.endpoint)
        except zmq.ZMQError as error:
            self.close()
            raise SettingError(
                f"cannot connect to {self.endpoint!r} ({zmq.strerror(error.errno or 0)}); "
                "an endpoint looks like tcp://127.0.0.1:5555 or ipc:///run/kaadar/frames"
            ) from error

    def reopen(self) -> None:
        """Start afresh. ZeroMQ retries neither some failed handshakes nor a half-open link."""
        self.close()
        self._open()

    def close(self) -> None:
        if not self.socket.closed:
            self.before_closing()
            self.socket.disable_monitor()
            self.monitor.close(linger=0)
            self.socket.close()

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
            f"the handshake with {self.endpoint} failed: either {cause}, "
            "or that is another kind of socket"
        )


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
