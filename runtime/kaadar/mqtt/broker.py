"""A connection to an MQTT broker that comes back by itself. One thread does everything."""

import hashlib
import logging
import socket
import ssl
from pathlib import Path
from time import monotonic
from typing import Any
from urllib.parse import unquote, urlsplit

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode

from kaadar.errors import HandshakeError, SettingError
from kaadar.mqtt.topics import OFFLINE, ONLINE, Topics

log = logging.getLogger(__name__)

PORTS = {"mqtt": 1883, "mqtts": 8883}
RETRY_SECONDS = 1.0
KEEP_ALIVE_SECONDS = 10  # the broker calls the bridge offline after one and a half of these
FAREWELL_SECONDS = 2.0


class Broker:
    """`online` has the topics that the broker was found to hold as online."""

    def __init__(
        self, address: str, topics: Topics, user: str | None, password: str | None, ca: Path | None
    ) -> None:
        self.online: set[str] = set()
        self._topics, self._held = topics, dict[str, str]()
        self._due, self._has_worked = 0.0, False
        self._refusal = self._trouble = ""
        # With a fixed id, a restarted bridge displaces its old connection and that one's will.
        place = f"{socket.gethostname()}/{topics.bridge}".encode()
        name = f"kaadar-{hashlib.sha256(place).hexdigest()[:16]}"
        self._client = client = Client(CallbackAPIVersion.VERSION2, name)
        client.on_connect, client.on_message = self._on_connect, self._on_message
        client.will_set(topics.bridge, OFFLINE, qos=1, retain=True)
        try:
            url = urlsplit(address if "://" in address else f"mqtt://{address}")
            host, port = url.hostname or "", url.port or PORTS[url.scheme]
            client.connect_async(host, port, KEEP_ALIVE_SECONDS)
        except (KeyError, ValueError):
            raise SettingError(
                "BROKER is HOST, HOST:PORT or, for TLS, mqtts://HOST[:PORT]"
            ) from None
        self._name = f"the broker at {host}:{port}"
        user = user or unquote(url.username or "")
        password = password or unquote(url.password or "")
        if url.scheme not in PORTS or (ca and url.scheme != "mqtts") or (password and not user):
            raise SettingError(
                "BROKER may begin with mqtts://, as --ca needs; --password needs --user"
            )
        if user:
            client.username_pw_set(user, password or None)
        if url.scheme == "mqtts":
            client.tls_set_context(ssl.create_default_context(cafile=ca))

    def attend(self) -> None:
        """Read, write, and connect again if need be. Wrong credentials end only a new bridge."""
        if self._client.socket():
            was_connected = self._client.is_connected()
            if self._client.loop(0) != MQTTErrorCode.MQTT_ERR_SUCCESS:
                self._due = monotonic() + RETRY_SECONDS
                hint = "" if was_connected else "; if it wants TLS, write mqtts://"
                self._complain(self._refusal or f"closed the connection{hint}", bool(self._refusal))
        elif monotonic() >= self._due:
            self._refusal = ""
            try:
                self._client.reconnect()
            except ssl.SSLCertVerificationError as error:
                cause = f"has a certificate that is not trusted ({error.verify_message}); see --ca"
                self._complain(cause, is_final=True)
            except (OSError, UnicodeError) as error:
                self._complain(f"cannot be reached ({error})", is_final=False)
            self._due = monotonic() + RETRY_SECONDS

    def hold(self, messages: dict[str, str]) -> None:
        """Have these retained. Those that the broker has had on this connection are not sent."""
        if self._is_up:
            for topic, payload in messages.items():
                if self._held.get(topic) != payload:
                    self._client.publish(topic, payload, qos=1, retain=True)
            self._held |= messages

    def clear(self, topics: list[str]) -> None:
        self.hold(dict.fromkeys(topics, ""))
        for topic in topics:
            self._held.pop(topic, None)

    def announce(self, topic: str, payload: str) -> None:
        """Now or never, since a gesture that arrives a minute late would switch something."""
        if self._is_up:
            self._client.publish(topic, payload)

    def close(self) -> None:
        if self._is_up:
            last = self._client.publish(self._topics.bridge, OFFLINE, qos=1, retain=True)
            deadline = monotonic() + FAREWELL_SECONDS
            while (
                self._is_up and not last.rc and not last.is_published() and monotonic() < deadline
            ):
                self._client.loop(0.05)
            self._client.disconnect()

    @property
    def _is_up(self) -> bool:
        return bool(self._client.socket()) and self._client.is_connected()

    def _complain(self, cause: str, is_final: bool) -> None:
        if is_final and not self._has_worked:
            raise HandshakeError(f"{self._name} {cause}")
        if cause != self._trouble:
            log.warning("%s %s; trying again", self._name, cause)
        self._trouble = cause

    def _on_connect(self, client: Client, _: Any, flags: Any, reason: Any, properties: Any) -> None:
        if reason.is_failure:
            self._refusal = f"refused the login ({reason}); check --user and --password"
            return
        log.info("connected to %s", self._name)
        self._held, self._trouble, self._has_worked = {}, "", True  # it may have lost everything
        client.subscribe(self._topics.every_availability)

    def _on_message(self, client: Client, _: Any, message: MQTTMessage) -> None:
        if message.retain and message.payload == ONLINE.encode():
            self.online.add(message.topic)
