"""Checks each new span by how well its labels are predicted, against the spans before it."""

import dataclasses
from collections.abc import Mapping, Sequence

from ..formats.anomalies import SpanCheck
from ..formats.training_history import LabelFit, TrainedSpan
from ..formats.window import Span
from ..metrics.fit import describe_degradation
from ..metrics.gates import NEARBY_SPANS, GateOptions, SpanPosition, is_recurring
from ..metrics.span_checks import SpanFindings, check_spans

SpanFits = Mapping[str, list[LabelFit]]  # By the span's name, a fit for each label.

# A span is no standard for another if the share of its rows that the model was trained on is this much larger.
_MAX_TRAINED_LEAD = 0.25


def check_span_fits(
    spans: Sequence[Span],
    fits: SpanFits,
    history: Sequence[TrainedSpan],
    labels: Sequence[str],
    options: GateOptions,
    trained_shares: Mapping[str, float] | None = None,
) -> tuple[list[SpanCheck], set[str]]:
    """Each span's outcome, and the names of the spans that were predicted far worse than is usual.

    `fits` has the new spans. They are the serving model's, if `history` says how it did on held-out rows. Otherwise
    they are the new model's, which cannot learn a span of random labels, and each span is compared with the others.
    A model fits its training rows better than any others, so `trained_shares` has each span's share of those.
    """
    checker = _FitChecker(spans, fits, history, labels, trained_shares or {})
    new = [span for span in spans if span.name in fits]
    checks = check_spans(spans, new, checker.check, options)
    return checks, checker.unusual_names


class _FitChecker:
    def __init__(
        self,
        spans: Sequence[Span],
        fits: SpanFits,
        history: Sequence[TrainedSpan],
        labels: Sequence[str],
        trained_shares: Mapping[str, float],
    ) -> None:
        self.unusual_names: set[str] = set()  # The new spans that were predicted far worse, recurring or not.
        self._labels = labels
        self._trained_shares = trained_shares
        self._positions = {span.name: SpanPosition.of(span) for span in spans if fits.get(span.name)}
        self._new_fits = {position: fits[name] for name, position in self._positions.items()}
        self._recorded_fits = {SpanPosition.of(span): span.fits for span in history if span.fits}
        self._recorded_unusual = {SpanPosition.of(span) for span in history if span.is_unusual}

    def check(self, span: Span, valid_spans: Sequence[Span]) -> SpanFindings:
        """A sentence for each label that is predicted far worse in `span`, unless that is a recurring pattern."""
        if span.name not in self._positions:  # It has too few labelled rows for a fit.
            return SpanFindings([])
        position = self._positions[span.name]
        valid_new = [self._positions[other.name] for other in valid_spans if other.name in self._positions]
        valid_fits = self._recorded_fits | {other: self._new_fits[other] for other in valid_new}
        unusual = self._recorded_unusual | {other for other in valid_new if other.name in self.unusual_names}
        earlier = sorted(other for other in valid_fits if other <= position and self._is_fair(other, position))
        earlier = earlier[-NEARBY_SPANS:]
        later = [other for other in self._new_fits if other > position and self._is_fair(other, position)]
        later = later[:NEARBY_SPANS]

        usual_by_span = [valid_fits[other] for other in earlier]
        if not self._recorded_fits:
            usual_by_span += [self._new_fits[other] for other in later]
        elif not earlier:
            usual_by_span = list(valid_fits.values())

        sentences = []
        for index, label in enumerate(self._labels):
            fit = self._new_fits[position][index]
            usual = [span_fits[index] for span_fits in usual_by_span]
            degradation = describe_degradation(fit, usual)
            if not degradation:
                continue
            self.unusual_names.add(span.name)
            earlier_too = {other: _excuses(valid_fits[other][index], other in unusual, fit, usual) for other in earlier}
            later_too = {other: bool(describe_degradation(self._new_fits[other][index], usual)) for other in later}
            if not span.name or not is_recurring(position, earlier_too, later_too):
                sentences.append(self._finding(span, label, degradation))
        return SpanFindings(sentences)

    def _is_fair(self, standard: SpanPosition, checked: SpanPosition) -> bool:
        """Whether the model has no head start on the span at `standard`. The serving model's fits are all held out."""
        if self._recorded_fits:
            return True
        shares = self._trained_shares
        return shares.get(standard.name, 0) - shares.get(checked.name, 0) <= _MAX_TRAINED_LEAD

    def _finding(self, span: Span, label: str, degradation: str) -> str:
        model = "serving" if self._recorded_fits else "new"
        if span.name:
            where = f"span {span.name} far worse than the others"
        else:
            where = "this data far worse than its own"
        return (
            f"The {model} model predicts {label!r} in {where}: {degradation}. "
            "The labels or the data are broken, or the world has changed."
        )


def _excuses(earlier: LabelFit, was_unusual: bool, fit: LabelFit, usual: Sequence[LabelFit]) -> bool:
    """Whether an earlier span was far worse than usual too, and `fit` is not far worse even than that one."""
    is_degraded = was_unusual or bool(describe_degradation(earlier, usual))
    return is_degraded and not describe_degradation(fit, [earlier])


def updated_span_history(
    spans: Sequence[TrainedSpan], held_out: SpanFits, unusual_names: set[str], history: Sequence[TrainedSpan]
) -> list[TrainedSpan]:
    """What the next model's spans will be compared with: some that have left the window, and then `spans`.

    Each gets its fits on `held_out` rows. The serving model's `history` fills in where no rows are held out now.
    """
    window_start = SpanPosition.of(spans[0])
    updated = [span for span in history if span.name and SpanPosition.of(span).is_before(window_start)]
    updated = updated[-NEARBY_SPANS:]
    recorded = {(span.number, span.sha256): span for span in history}
    for span in spans:
        before = recorded.get((span.number, span.sha256), span)
        fits = held_out.get(span.name) or before.fits
        is_unusual = before.is_unusual or span.name in unusual_names
        updated.append(dataclasses.replace(span, fits=fits, is_unusual=is_unusual))
    return updated
