"""Judges each new span by how well its labels are predicted, against the spans before it."""

import dataclasses
from collections.abc import Mapping, Sequence

from ..formats.anomalies import SpanCheck
from ..formats.training_history import LabelFit, TrainedSpan, TrainingHistory
from ..formats.window import Span
from ..metrics.fit import describe_degradation
from ..metrics.gates import NEARBY_SPANS, GateOptions, SpanPosition, is_recurring

Fits = Mapping[str, list[LabelFit]]  # By the span's name, for each label.
_CAUSE = "The labels or the data are broken, or the world has changed."


def new_spans(spans: Sequence[Span], experience: TrainingHistory | None) -> list[Span]:
    known = {(one.number, one.sha256) for one in experience.spans} if experience else set()
    return [span for span in spans if (span.number, span.sha256) not in known]


def check_span_fits(
    spans: Sequence[Span], fits: Fits, record: Sequence[TrainedSpan], labels: Sequence[str], options: GateOptions
) -> tuple[list[SpanCheck], set[str]]:
    """Each span's outcome, and the names of those that were predicted far worse than is usual.

    `fits` has the new spans. They are the serving model's, if `record` says how it did on held-out rows. Otherwise
    they are the new model's, which cannot learn a span of noise, and each span is held to the others.
    """
    own = {SpanPosition.of(span): fits[span.name] for span in spans if fits.get(span.name)}
    sound = {SpanPosition.of(one): one.fits for one in record if one.fits}
    unusual = {SpanPosition.of(one) for one in record if one.is_unusual}
    model, checks, found = "serving" if sound else "new", [], set[str]()
    for span in spans:
        place, findings = SpanPosition.of(span), []
        before = sorted(other for other in sound if other <= place)[-NEARBY_SPANS:]
        after = [other for other in own if other > place][:NEARBY_SPANS]
        others = {other: own[other] for other in after} if model == "new" else {} if before else sound
        for at, label in enumerate(labels if place in own else ()):
            usual = [one[at] for one in (*(sound[other] for other in before), *others.values())]
            if not (how := describe_degradation(fit := own[place][at], usual)):
                continue
            found.add(span.name)
            earlier = {
                other: (other in unusual or bool(describe_degradation(sound[other][at], usual)))
                and not describe_degradation(fit, [sound[other][at]])
                for other in before
            }
            later = {other: bool(describe_degradation(own[other][at], usual)) for other in after}
            if not span.name or not is_recurring(place, earlier, later):
                where = (
                    f"span {span.name} far worse than the others" if span.name else "this data far worse than its own"
                )
                findings.append(f"The {model} model predicts {label!r} in {where}: {how}. {_CAUSE}")
        check = options.checked(span, findings, options.is_strict)
        checks.append(check if span.name in fits else SpanCheck(name=span.name, rows=span.rows, status="known"))
        if place in own and check.status != "refused":
            sound[place] = own[place]
            unusual |= {place} if span.name in found else set()
    return checks, found


def updated_span_history(
    spans: Sequence[TrainedSpan], held_out: Fits, unusual: set[str], record: Sequence[TrainedSpan]
) -> list[TrainedSpan]:
    """What the next model is to be held to. The serving model's `record` fills in where no rows are held out now."""
    earlier = {(one.number, one.sha256): one for one in record}
    kept = [one for one in record if one.name and SpanPosition.of(one)[:2] < SpanPosition.of(spans[0])[:2]][
        -NEARBY_SPANS:
    ]
    for span in spans:
        before = earlier.get((span.number, span.sha256), span)
        fits, is_unusual = held_out.get(span.name) or before.fits, before.is_unusual or span.name in unusual
        kept.append(dataclasses.replace(span, fits=fits, is_unusual=is_unusual))
    return kept
