"""The account of training or of a change: what is right and wrong, and what has been harmed."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from kaadar.classes.settings import HARM
from kaadar.classes.trial import Alarm, Result, Verdicts
from kaadar.text import percent, printable, some, table

ALARMS: dict[Alarm, str] = {
    "noise": "made-up noise",
    "decoys": "made-up objects",
    "negatives": "the negatives",
    "rest": "windows of rest",
}


@dataclass(frozen=True)
class Account:
    before: Result | None  # None for a new model
    after: Result
    named: Collection[str] = ()  # the classes that the change is about, which are shown apart
    may_lose: Collection[str] = ()  # those whose thresholds the user has asked to move
    most_false_alarms: float = HARM.false_alarms
    most_new_decoys: float = HARM.decoys
    baseline: Result | None = None  # what harm is measured from, if not from `before`
    twins: Collection[tuple[str, str]] = ()  # each new gesture that is an old one, and that one
    widened: Collection[tuple[str, float]] = ()  # thresholds that rise too far, with the factor
    remedy: str = ""  # for any harm

    @property
    def harms(self) -> list[str]:
        wider = (
            f"the threshold of {name} would rise {factor:.1f}-fold, which lets in other objects"
            for name, factor in self.widened
        )
        return [*self.harms_to_classes(), *self._new_false_alarms(), *wider]

    @property
    def warnings(self) -> Iterator[str]:
        """What is amiss with the model as it now is, whatever it was before."""
        if (share := self.after.false_alarms.get("noise", 0)) > HARM.false_alarms:
            yield (
                f"{share:.0%} of made-up noise passes for a class, so empty scenes may too. Give "
                "some as --negatives, or more examples of the classes"
            )
        if weak := [name for name, own in self.after.classes.items() if rates(own)[0] < HARM.weak]:
            yield f"under {HARM.weak:.0%} of the held-out examples of {some(weak)} are right"
        if "unknown" in self.after.classes:
            yield "'unknown' is now a class like any other; what is none goes in --negatives"

    def __str__(self) -> str:
        results = [each for each in (self.before, self.after) if each]
        rows = [["", "BEFORE", "AFTER"]] if self.before else []
        groups = [("", list(self.after.classes))]
        if changed := [name for name in self.after.classes if name in self.named]:
            others = [name for name in self.after.classes if name not in self.named]
            if others:
                named = [(f"{name}: ", [name]) for name in changed]
                groups = named if len(named) <= 3 else [("changed classes: ", changed)]
                groups.append(("other classes: ", others))
        for prefix, names in groups:
            shares = [_shares([r.classes[n] for n in names if n in r.classes]) for r in results]
            rows += [
                [prefix + word, *own]
                for word, *own in zip(("right", "wrong"), *shares, strict=True)
            ]
        for kind in self.after.false_alarms:
            own = [percent(each.false_alarms.get(kind), 1) for each in results]
            rows.append([f"false alarms on {ALARMS[kind]}", *own])
        pairs = (f"{name} as {other} ({share:.0%})" for share, name, other in self.confusions())
        confused = some(pairs, most=5) or "none"
        return f"{table(rows)}\n{printable(f'confused: {confused}')}"

    def confusions(self) -> list[tuple[float, str, str]]:
        """The share of a class that is taken for another, with both names; the worst first."""
        found = [
            (count / own.examples, name, other)
            for name, own in self.after.classes.items()
            for other, count in own.wrong.items()
        ]
        return sorted(found, reverse=True)

    def harms_to_classes(self) -> Iterator[str]:
        for name, other in self.twins:
            yield f"{name} is {other} under another name, and would take its events"
        before = self.baseline or self.before
        for name, new in self.after.classes.items():
            if not before or not (old := before.classes.get(name)):
                continue
            chance = max(math.sqrt(HARM.loss * old.examples), 1)  # examples: one deviation
            least = min(HARM.loss + chance / old.examples, 1 / 2)
            (was_right, was_wrong), (right, wrong) = rates(old), rates(new)
            if name not in self.may_lose and was_right - right > least:
                yield f"{name} would fall from {was_right:.0%} to {right:.0%} right"
            elif wrong - was_wrong > least:
                yield f"{name} would go from {was_wrong:.0%} to {wrong:.0%} wrong"

    def _new_false_alarms(self) -> Iterator[str]:
        before = self.baseline or self.before
        for kind, share in self.after.false_alarms.items():
            if not before or (was := before.false_alarms.get(kind)) is None:
                continue
            rises = {"decoys": self.most_new_decoys, "rest": HARM.rest}
            most = was + rises[kind] if kind in rises else self.most_false_alarms
            if share > max(most, was):
                yield f"false alarms on {ALARMS[kind]} would rise from {was:.1%} to {share:.1%}"


def rates(own: Verdicts) -> tuple[float, float]:
    """The shares that are right, and wrong."""
    return own.right / own.examples, own.wrong.total() / own.examples


def _shares(classes: list[Verdicts]) -> list[str]:
    """Right and wrong, of all their examples together."""
    total = sum(each.examples for each in classes)
    counts = sum(each.right for each in classes), sum(each.wrong.total() for each in classes)
    return [percent(count / total if total else None, 1) for count in counts]
