"""What raw captures hold: their radar's resolutions, the strongest echo, and a picture."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kaadar.files.captures import Capture
from kaadar.files.datasets import Chunk
from kaadar.plotting import Panel, write_panels
from kaadar.radar.description import Radar, differences
from kaadar.radar.overview import Echo, Overview

MOST_DRAWN = 12


@dataclass
class Surveyed:
    path: Path
    capture: Capture
    overview: Overview | None  # kept only while it is read, or if it will be drawn
    strongest: Echo = Echo(0, 0, 0)  # noqa: RUF009


class CaptureSurvey:
    def __init__(self) -> None:
        self.captures: list[Surveyed] = []

    def watch(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        """Pass chunks on, and take in those that are raw."""
        for chunk in chunks:
            if capture := chunk.file.capture:
                if not self.captures or self.captures[-1].capture is not capture:
                    if len(self.captures) > MOST_DRAWN:
                        self.captures[-1].overview = None
                    overview = Overview(capture.radar)
                    self.captures.append(Surveyed(chunk.source.path, capture, overview))
                overview.add(chunk.frames)
                self.captures[-1].strongest = overview.strongest()
            yield chunk

    def by_radar(self) -> list[tuple[Radar, list[Surveyed]]]:
        groups: list[tuple[Radar, list[Surveyed]]] = []
        for each in self.captures:
            radar = each.capture.radar
            alike = [own for other, own in groups if not any(differences(radar, other))]
            if alike:
                alike[0].append(each)
            else:
                groups.append((radar, [each]))
        return groups

    def summary(self) -> dict[str, Any]:
        """`radar` and `strongest` are those of the first settings that occur."""
        radar, own = self.by_radar()[0]
        return {
            **_facts(radar, max(each.strongest for each in own)),
            "captures": [
                {
                    "file": str(each.path),
                    "frames": each.capture.arranged.rows,
                    **_facts(each.capture.radar, each.strongest),
                    "notes": [*each.capture.found, *each.capture.amiss],
                }
                for each in self.captures
            ],
        }

    def draw(self, path: Path) -> None:
        panels = []
        for each in self.captures[:MOST_DRAWN]:
            overview = each.overview
            assert overview is not None
            radar, name = overview.radar, "/".join(each.path.parts[-3:])
            span = 0, len(overview.by_range) * overview.step / (radar.frame_rate or 1)
            panels += [
                Panel(f"range, in {name}", overview.by_range, radar.ranges, "m", span),
                Panel("speed; receding is positive", overview.by_speed, radar.speeds, "m/s", span),
            ]
            for panel in panels[-2:]:
                panel.with_time_axis("seconds" if radar.frame_rate else "frames")
        write_panels(panels, path)


def _facts(radar: Radar, strongest: Echo) -> dict[str, Any]:
    return {
        "radar": {
            "maker": radar.maker,
            "shape": radar.raw_shape,
            "dtype": radar.raw_type,
            "range_step": radar.range_step,
            "max_range": radar.ranges[-1],
            "speed_step": radar.speed_step,
            "max_speed": -radar.speeds[0],
            "frame_rate": radar.frame_rate,
        },
        "strongest": {"range": strongest.range, "speed": strongest.speed},
    }
