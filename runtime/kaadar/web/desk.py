"""All that the page shows, and all that it can be asked to do. Every browser sees the same."""

import asyncio
import copy
import os
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from time import time as now
from typing import Any, TypeVar

import msgspec

from kaadar.classes.holdout import FEWEST_EXAMPLES
from kaadar.cli import DEMO_SENSOR
from kaadar.errors import ModelError, SettingError
from kaadar.files.labels import new_class_name
from kaadar.model.card import Card
from kaadar.model.scorer import Scorer
from kaadar.web import pictures, summaries
from kaadar.web.lesson import Lesson
from kaadar.web.messages import Passage, Setup, Update
from kaadar.web.review import Review
from kaadar.web.scope import Scope
from kaadar.web.settings import PAGE
from kaadar.web.workshop import Change, Workshop
from kaadar.wire.protocol import is_unnamed
from kaadar.wire.status import Status

Outcome = TypeVar("Outcome")


class Desk:
    """It is used from the event loop alone. `changed` is set, and replaced, at each change."""

    def __init__(self, setup: Setup) -> None:
        self.changed = asyncio.Event()
        self.workshop = Workshop(Path(os.fsdecode(setup.model)))
        self.actions: list[Callable[..., Any]] = [
            *(self.begin, self.stop, self.keep, self.learn, self.accept, self.cancel, self.name),
            *(self.tune, self.remove, self.undo),
            *([self.perform] if setup.is_demo else []),
        ]
        self._endpoint = setup.frames
        self._sensor = import_module(DEMO_SENSOR).Sensor(setup.frames) if setup.is_demo else None
        self._status: Status | None = None
        self._scopes: dict[str, Scope] = {}
        self._events: deque[dict[str, Any]] = deque(maxlen=PAGE.events_shown)
        self._review = Review()
        self._lesson: Lesson | None = None
        self._change: Change | None = None  # what the lesson would make of the model
        self._busy: str | None = None
        self._load()
        self._about = summaries.of_model(self._model, self.workshop)

    def update(self, update: Update) -> None:
        self._status = update.status or self._status
        if update.status:
            if update.status.model != self._model.id:
                with suppress(ModelError):  # the server says what is wrong with the file
                    self._load()
            self._about = summaries.of_model(self._model, self.workshop)
        for passage in _by_stream(update.passages):
            self._follow(passage)
        if self._lesson:
            self._lesson.count()
        self.wake()

    def wake(self) -> None:
        self.changed.set()
        self.changed = asyncio.Event()

    def state(self) -> dict[str, Any]:
        return {
            "model": self._about,
            "endpoint": self._endpoint,
            "problems": self._status.problems if self._status else [],
            "events": list(self._events),
            "review": self._review.state(),
            "lesson": self._lesson and self._lesson.state(),
            "account": self._change and summaries.of_change(self._change),
            "busy": self._busy,
            "demo": self._sensor and self._sensor.gestures,
        }

    def live(self, seen: dict[str, int]) -> dict[str, Any]:
        """What has come since a browser's last update. `seen` keeps its place in each stream."""
        known = self._status.streams if self._status else {}
        scopes = sorted(self._scopes.values(), key=lambda scope: scope.is_silent)
        views = [scope.view(seen.get(scope.name)) for scope in scopes]
        seen.clear()
        for view in views:
            seen[view["name"]] = view["count"]
            view["status"] = known.get(view["name"])
        return {"streams": views, "others": len(known.keys() - self._scopes.keys())}

    def picture(self, wanted: str) -> bytes:
        examples = [item.example for item in self._review.items.values()]
        for example in [*examples, *(self._lesson.examples if self._lesson else ())]:
            if example.id == wanted:
                card = self._model.card
                return pictures.thumbnail(example.rows, card, card.kind == "range-doppler")
        raise SettingError("that picture is no longer kept")

    def begin(
        self, name: str | None, gesture: bool | None = None, stream: str | None = None
    ) -> None:
        """Start to record a class or, with no name, the empty room.

        Unless `gesture` says otherwise, a new class is one if the model has others.
        """
        card = self._changeable()
        gesture = bool(card.gestures) if gesture is None else gesture
        if self._lesson:
            what = self._lesson.name or "what is nothing"
            raise SettingError(f"{what} is being taught; finish or cancel that under Teach first")
        name = None if name is None else _class_for(new_class_name(name), card)
        is_gesture = name in card.gestures if name in card.classes else gesture and card.profiled
        self._lesson = Lesson(name, bool(name and is_gesture), stream, card)

    def stop(self) -> None:
        self._current().stop()

    def keep(self, example: str, kept: bool) -> None:
        lesson, self._change = self._current(), None
        known = {example} & {each.id for each in lesson.examples}
        lesson.dropped = lesson.dropped - known if kept else lesson.dropped | known

    async def name(self, examples: list[str], name: str | None) -> None:
        """Take pictures under review for a class or, with no name, for nothing."""
        chosen = self._review.chosen(examples)
        self.begin(name, all(example.motion for example in chosen))
        self._current().stop(chosen)
        try:
            await self.learn()
        except Exception:
            self._lesson = None
            raise

    async def learn(self) -> None:
        lesson = self._current()
        lesson.stop()
        if len(lesson.kept) < (fewest := FEWEST_EXAMPLES if lesson.name else 1):
            raise SettingError(
                f"it takes {fewest} or more examples, and there are {len(lesson.kept)}"
            )
        teach = self.workshop.teach
        self._change = await self._work(
            "Learning", lambda: teach(lesson.name, lesson.is_gesture, lesson.kept)
        )
        if self._lesson is not lesson:
            self._change = None

    async def accept(self) -> None:
        lesson, change = self._current(), self._change
        if change is None:
            raise SettingError("nothing has been learnt yet")
        try:
            await self._swap(lambda: self.workshop.write(change))
        except ModelError:
            self._change = None
            raise
        self._review.forget([example.id for example in lesson.kept])
        self._lesson = self._change = None

    def cancel(self) -> None:
        if self._lesson:
            self._current()
        self._lesson = self._change = None

    async def tune(self, name: str, sensitivity: float) -> None:
        await self._swap(lambda: self.workshop.tune(name, sensitivity))

    async def remove(self, name: str) -> None:
        await self._swap(lambda: self.workshop.remove(name))

    async def undo(self) -> None:
        await self._swap(lambda: self.workshop.undo(self._model.card, self._model.id))

    def perform(self, name: str, times: int = 1) -> None:
        """Let the demo's simulated hand make a gesture."""
        assert self._sensor
        self._sensor.perform(name, times)

    def _load(self) -> None:
        self._model = Scorer(self.workshop.path)
        card, self._on_maps = self._model.card, copy.copy(self._model)
        self._on_maps.card = msgspec.structs.replace(card, front_end=None)  # a scope forms them
        self._change = None
        if not all(scope.suits(card) for scope in self._scopes.values()):
            self._scopes, self._review, self._lesson = {}, Review(), None

    def _follow(self, passage: Passage) -> None:
        name, card = passage.stream, self._model.card
        if name not in self._scopes:
            self._make_room()
            self._scopes[name] = Scope(name, card)
        scope = self._scopes[name]
        rows = scope.take(passage, self._on_maps, card)
        self._review.take(scope, passage)
        if self._lesson:
            self._lesson.take(scope, rows)
        for event in passage.events[-PAGE.events_shown :]:
            self._events.appendleft({**msgspec.structs.asdict(event), "time": now()})

    def _make_room(self) -> None:
        """A sender that is given no name takes a new one each time, and the old would pile up."""
        silent = [name for name, scope in self._scopes.items() if scope.is_silent]
        gone = [name for name in silent if is_unnamed(name)]
        if not gone and len(self._scopes) >= PAGE.most_streams:
            gone = (silent or list(self._scopes))[:1]
        for name in gone:
            del self._scopes[name]

    def _changeable(self) -> Card:
        if self._busy:
            raise SettingError("another change is under way; try again in a moment")
        if obstacle := self.workshop.obstacle(self._model.card):
            raise SettingError(obstacle)
        return self._model.card

    def _current(self) -> Lesson:
        if self._busy:
            self._changeable()
        if self._lesson is None:
            raise SettingError("nothing is being taught")
        return self._lesson

    async def _work(self, doing: str, job: Callable[[], Outcome]) -> Outcome:
        self._changeable()
        self._busy = doing
        self.wake()
        try:
            return await asyncio.to_thread(job)
        finally:
            self._busy = None

    async def _swap(self, write: Callable[[], str]) -> None:
        """Return once the server decides with the model that `write` has left in its file."""
        new, deadline = await self._work("Saving", write), now() + PAGE.swap_seconds
        self._busy = "Saving"
        try:
            while not (self._status and self._status.model == new):
                if now() > deadline:
                    raise ModelError("the model is saved, but the server has not taken it up")
                await self.changed.wait()
        finally:
            self._busy = None


def _class_for(name: str, card: Card) -> str:
    """A phone puts a capital in front of what is typed, and that is no new class."""
    if name in card.classes:
        return name
    if name.casefold() in ("unknown", "rest", "none"):
        raise SettingError(f"{name!r} would be mistaken for no class; choose another name")
    return next((each for each in card.classes if each.casefold() == name.casefold()), name)


def _by_stream(passages: list[Passage]) -> list[Passage]:
    """Joined, since a batch costs little more than one frame."""
    joined: dict[str, Passage] = {}
    for passage in passages:
        if (whole := joined.setdefault(passage.stream, passage)) is not passage:
            whole.frames += passage.frames
            whole.decisions += passage.decisions
            whole.events += passage.events
            whole.strange += passage.strange
    return list(joined.values())
