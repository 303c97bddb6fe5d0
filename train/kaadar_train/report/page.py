"""An evaluation as one self-contained HTML page."""

import base64
import heapq
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import jinja2
import numpy as np

from kaadar.atomic import write_atomically
from kaadar.classifier import Classifier
from kaadar.evaluation.accuracy import Evaluation, novelties
from kaadar.evaluation.occlusion import draw_explanation, explain
from kaadar.evaluation.outcomes import Case
from kaadar.model.frames import Array, prepare
from kaadar.plotting import as_png
from kaadar.text import printable
from kaadar_train.report import charts

MISTAKES = 16
MAPPED = 1500

_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
_TEMPLATES.filters["share"] = lambda value: "" if value is None else f"{value:.1%}"
_TEMPLATES.filters["printable"] = printable


class Report:
    """Keeps a bounded part of the cases: the worst mistakes, and an even sample of features."""

    def __init__(self, classifier: Classifier, cases: Iterable[Case]) -> None:
        self._classifier = classifier
        self._mistakes: list[tuple[float, int, Case]] = []
        self._mapped: list[tuple[str, Array]] = []
        step = 1
        for number, case in enumerate(cases):
            self._weigh(number, case)
            if number % step == 0:
                features = classifier.features(
                    self._seen(case).reshape(1, *classifier.card.input_shape)
                )
                self._mapped.append((case.outcome.truth, features[0]))
                if len(self._mapped) == 2 * MAPPED:
                    self._mapped, step = self._mapped[::2], 2 * step

    def _weigh(self, number: int, case: Case) -> None:
        """The worst mistake is the surest wrong class; after those comes the surest rejection."""
        outcome = case.outcome
        wrong, accepted = outcome.nearest != outcome.truth, outcome.novelty <= 1
        if wrong and (accepted or outcome.truth in self._classifier.card.classes):
            badness = 1 / (1 + outcome.novelty)
        elif not wrong and not accepted:
            badness = -1 / outcome.novelty
        else:
            return
        heapq.heappush(self._mistakes, (badness, number, replace(case, frames=case.frames.copy())))
        if len(self._mistakes) > MISTAKES:
            heapq.heappop(self._mistakes)

    def write(self, path: Path, evaluation: Evaluation, title: str) -> None:
        classes, summary = self._classifier.card.classes, evaluation.summary()
        known = novelties(v for v in evaluation.outcomes if v.truth in classes)
        unseen = novelties(v for v in evaluation.outcomes if v.truth not in classes)
        truths, features = zip(*self._mapped, strict=True)
        pictures = {
            "Confusion": charts.confusion(evaluation.outcomes, classes),
            "Novelty": charts.novelty(known, unseen),
            "ROC": charts.roc(known, unseen) if len(known) and len(unseen) else None,
            "Features": charts.feature_map(np.array(features), truths, classes),
        }
        page = _TEMPLATES.get_template("page.html").render(
            title=title,
            model=self._classifier.id,
            summary=summary,
            charts={name: picture and _address(picture) for name, picture in pictures.items()},
            timelines=[
                (each.mistake, _address(charts.timeline(each, self._classifier.card)))
                for each in evaluation.timelines
            ],
            mistakes=[
                (case, self._picture(case)) for *_, case in sorted(self._mistakes, reverse=True)
            ],
        )
        write_atomically(path, page.encode())

    def _picture(self, case: Case) -> str:
        explanation = explain(self._classifier, self._seen(case))
        return _address(as_png(draw_explanation(explanation, self._classifier.card, case.name)))

    def _seen(self, case: Case) -> Array:
        card = self._classifier.card
        return case.frames if card.profiled else prepare(case.frames, card)[0]


def _address(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"
