"""What the broker should hold, and what Home Assistant is told. There is no I/O here."""

import hashlib
import json
import re
from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

import msgspec

from kaadar.model.card import Card
from kaadar.stream.decisions import Event

MOST_DEVICES = 256  # senders choose their names, and each one becomes a device
DISCOVERY = "homeassistant"
ONLINE, OFFLINE = "online", "offline"
LABEL_TEMPLATE = "{{ value_json.label or ('rest' if value_json.rest is defined else 'unknown') }}"
ORIGIN = {"name": "kaadar", "sw_version": version("kaadar")}


@dataclass
class Device:
    """A stream, as far as the bridge knows it."""

    card: Card
    is_live: bool = True
    is_moving: bool = False
    label: Event | None = None  # the event that set its lasting label


class Topics:
    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self.bridge = f"{prefix}/@bridge/availability"  # a stream's "@" would be escaped
        self.every_availability = f"{prefix}/+/availability"
        self._discovery = lru_cache(MOST_DEVICES)(self._describe)  # it is wanted at every survey

    def availability(self, stream: str) -> str:
        return f"{self._of(stream)}/availability"

    def left_behind(self, availability: str) -> dict[str, str]:
        """For a stream that a killed bridge has left online."""
        return {availability: OFFLINE, f"{availability.rpartition('/')[0]}/moving": ""}

    def gesture(self, event: Event) -> tuple[str, str]:
        """Home Assistant makes attributes of the keys beside `event_type`."""
        message = {"event_type": event.label, **msgspec.to_builtins(event)}
        return f"{self._of(event.stream)}/gesture", json.dumps(message)

    def retained(self, stream: str, device: Device) -> dict[str, str]:
        """By topic. An empty payload takes away what an earlier model had."""
        base, card = self._of(stream), device.card
        messages = dict(self._discovery(stream, card.gestures, bool(card.states), card.profiled))
        if device.label and card.states:
            messages[base] = json.dumps(msgspec.to_builtins(device.label))
        if card.profiled:
            messages[f"{base}/moving"] = "ON" if device.is_moving else "OFF"
        return messages | {self.availability(stream): ONLINE if device.is_live else OFFLINE}

    def _of(self, stream: str) -> str:
        return f"{self._prefix}/{quote(stream)}"  # + and # in a name would be wildcards

    def _describe(
        self, stream: str, gestures: tuple[str, ...], has_states: bool, tells_motion: bool
    ) -> list[tuple[str, str]]:
        base = self._of(stream)
        # Home Assistant allows few characters here, and the digest keeps similar names apart.
        digest = hashlib.sha256(base.encode()).hexdigest()[:8]
        node = f"kaadar_{re.sub(r'[^A-Za-z0-9_-]', '_', stream)[:40]}_{digest}"
        entities: dict[tuple[str, str], dict[str, Any]] = {
            ("event", "gesture"): {"state_topic": f"{base}/gesture", "event_types": gestures},
            ("sensor", "label"): {"state_topic": base, "value_template": LABEL_TEMPLATE},
            ("binary_sensor", "motion"): {
                "state_topic": f"{base}/moving",
                "device_class": "motion",
            },
        }
        are_wanted = gestures, has_states, tells_motion
        common = {
            "availability": [{"topic": self.bridge}, {"topic": self.availability(stream)}],
            "availability_mode": "all",
            "device": {"identifiers": [node], "name": stream, "manufacturer": "kaadar"},
            "origin": ORIGIN,
        }
        return [
            (
                f"{DISCOVERY}/{platform}/{node}/{name}/config",
                json.dumps({"name": name.title(), "unique_id": f"{node}_{name}", **own, **common})
                if is_wanted
                else "",
            )
            for ((platform, name), own), is_wanted in zip(entities.items(), are_wanted, strict=True)
        ]
