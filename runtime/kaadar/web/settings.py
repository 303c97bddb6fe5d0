"""The page's limits and tuned numbers."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class PageSettings:
    # Between two updates. Doppler still scrolls smoothly, and the server is seldom disturbed.
    tick_seconds: float = 0.08
    # More would not fit a screen. Further streams are served, but not shown.
    most_streams: int = 16
    # Of frames on their way to the page. Past this it misses some, and the server goes on.
    most_queued_bytes: int = 24 * 2**20
    # Of a map or a picture, along either side; and the frames that Doppler over time spans.
    most_cells: int = 96
    strip_frames: int = 240
    # In nepers. A gesture rises this far out of its pauses, which is about 26 dB.
    strip_depth: float = 3.0
    events_shown: int = 30

    # A lesson ends by itself at any of these. The first is over two minutes at 60 frames a second.
    lesson_frames: int = 8192
    lesson_examples: int = 400
    lesson_bytes: int = 48 * 2**20
    count_seconds: float = 0.3  # between two searches for its repetitions

    # More are kept for review than are shown, so that those which someone has chosen stay a while.
    reviews_shown: int = 60
    reviews_kept: int = 300
    review_bytes: int = 24 * 2**20
    # Unknown frames come in floods, so after a screenful only this many a second are kept.
    unknowns_a_second: float = 1.0

    earlier_models: int = 20
    swap_seconds: float = 10.0  # after which the server has evidently refused the file

    most_browsers: int = 16
    most_request_bytes: int = 16 * 2**10
    changes_a_second: float = 20.0
    guesses_a_minute: float = 10.0
    shortest_password: int = 8
    login_seconds: int = 30 * 24 * 3600
    stalled_seconds: float = 10.0  # a browser that reads nothing for this long is dropped


PAGE = PageSettings()
