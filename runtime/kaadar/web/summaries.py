"""A model and a change to it, as the facts that the page puts into words."""

from typing import Any

from kaadar.classes.account import rates
from kaadar.classes.settings import HARM
from kaadar.model.card import LAST_CHANGE, sizes_taken
from kaadar.model.scorer import Scorer
from kaadar.plotting import PALETTE
from kaadar.web.settings import PAGE
from kaadar.web.workshop import Change, Workshop


def of_model(model: Scorer, workshop: Workshop) -> dict[str, Any]:
    card, factors = model.card, model.card.provenance.get("sensitivity", {})
    return {
        "id": model.id,
        "file": workshop.path.name.encode(errors="replace").decode(),
        "frames": sizes_taken(card),
        "classes": [
            {"name": name, "gesture": name in card.gestures, "sensitivity": factors.get(name, 1)}
            for name in card.classes
        ],
        "motion": card.profiled,
        "window": card.window,
        "rate": card.rate,
        "doppler": card.kind == "range-doppler",
        "strip": PAGE.strip_frames,
        "palette": PALETTE,
        "obstacle": workshop.obstacle(card),
        "undo": card.provenance[LAST_CHANGE]["what"] if workshop.can_undo(card) else None,
    }


def of_change(change: Change) -> dict[str, Any]:
    """Every share is of examples that were held out."""
    account = change.model.account
    assert account
    assert account.before
    before, after = account.before, account.after
    return {
        "classes": [
            {
                "name": name,
                "taught": name in account.named,
                "before": rates(before.classes[name])[0] if name in before.classes else None,
                "after": rates(own)[0],
                "weak": rates(own)[0] < HARM.weak,
            }
            for name, own in after.classes.items()
        ],
        "alarms": [
            {"before": before.false_alarms.get(kind), "after": share}
            for kind, share in after.false_alarms.items()
            if kind in ("negatives", "rest")
        ],
        "confusions": [
            {"name": name, "other": other, "share": share}
            for share, name, other in account.confusions()
            if {name, other} & set(account.named)
        ],
        "harms": account.harms,
    }
