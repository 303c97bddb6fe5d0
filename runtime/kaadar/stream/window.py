"""The last frames of a stream, for models that recognise motion."""

from collections import deque

from kaadar.model.frames import Frames
from kaadar.stream.settings import EVENTS


class Window:
    """Bridges a lost frame or two; a longer gap, or a `seq` that does not rise, restarts it."""

    def __init__(self, length: int) -> None:
        self._frames: deque[Frames] = deque(maxlen=length)
        self._seq = -1

    def push(self, frame: Frames, seq: int) -> list[Frames] | None:
        """Add a frame, and give the window that it ends, or None while still filling."""
        frames, lost = self._frames, seq - self._seq - 1
        self._seq = seq
        if not 0 <= lost <= EVENTS.most_bridged:
            frames.clear()
        elif lost and frames:
            before, step = frames[-1], 1 / (lost + 1)
            frames.extend(before * (1 - i * step) + frame * (i * step) for i in range(1, lost + 1))
        frames.append(frame.copy())  # a view would keep its whole batch alive
        return list(frames) if len(frames) == frames.maxlen else None
