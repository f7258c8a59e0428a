"""Compares the model with the serving one and with the trivial answer, row by row, and allows for chance."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..formats.evaluation import Comparison
from ..metrics.baseline import standing, trivial_outputs
from ..metrics.gates import ONCE_WITHOUT
from ..metrics.names import is_lower_better
from ..metrics.noise import paired_errors
from ..system.wording import counted
from .shard import Scored

_WORSE_ERRORS, _BETTER_ERRORS = 3.0, 2.0
# Two trainings differ by more than rows can show. These are shares of the serving model's lead over the trivial answer:
# for rows like those of training, and for a later period, into which each model extrapolates in its own way.
_RETRAINING, _RETRAINING_IN_TIME = 0.02, 0.08
_MOST_OF_ERROR = 0.1  # Where the trivial answer is hopeless, that would excuse any error.


@dataclass(frozen=True)
class Paired:
    """One split's scores."""

    scored: Scored
    is_later: bool = False  # Whether its rows come after those of training.

    def comparison(self, metric: str, max_drop: float | None) -> Comparison | None:
        """On the rows that are new to both models, or failing those on all. None if `metric` is undefined there."""
        sample, is_unseen = self.scored.sample, bool(self.scored.unseen.model.rows)
        rivals = self.scored.unseen if is_unseen else self.scored.every
        ours, theirs = (scores.metrics().get(metric) for scores in (rivals.model, rivals.previous))
        if ours is None or theirs is None:
            return None
        if (allowed := max_drop) is None:
            own = sample.take(sample.is_unseen) if is_unseen else sample
            errors = paired_errors(own.drawn(rivals.model), own.model, own.previous, rivals.previous.labels)
            lead = (theirs - rivals.trivial.metrics().get(metric, theirs)) * (-1 if is_lower_better(metric) else 1)
            retraining = max(lead, 0) * (_RETRAINING_IN_TIME if self.is_later else _RETRAINING)
            retraining = min(retraining, _MOST_OF_ERROR * theirs) if is_lower_better(metric) else retraining
            allowed = float(np.hypot(_WORSE_ERRORS * errors.get(metric, 0), retraining))
        rows = rivals.model.rows
        return Comparison(metric=metric, rows=rows, ours=ours, theirs=theirs, allowed=allowed, is_unseen=is_unseen)

    @cached_property
    def leads(self) -> dict[str, float]:
        """For each metric, by how many standard errors the model beats the trivial answer. One row proves nothing."""
        rivals, sample = self.scored.every, self.scored.sample
        labels, ours, theirs = rivals.model.labels, rivals.model.metrics(), rivals.trivial.metrics()
        trivial = np.broadcast_to(trivial_outputs(labels), sample.model.shape)
        errors = paired_errors(sample.drawn(rivals.model), sample.model, trivial, rivals.trivial.labels)
        errors = {name: error for name, error in errors.items() if name in ours and name in theirs}
        signs = {name: 1 if standing(name, ours[name], theirs[name]) == "better" else -1 for name in errors}
        return {name: signs[name] * abs(ours[name] - theirs[name]) / max(errors[name], 1e-12) for name in errors}

    def shortfalls(self, split: str, other: "Paired | None" = None) -> list[str]:
        """A sentence for each label on which the model is not clearly better than the trivial answer.

        Any one metric will do: where a class is rare, a good model may never choose it. If the model is better, but on
        too few rows to prove it, those of the `other` held-out split count too.
        """
        rivals, said = self.scored.every, []
        labels, ours, theirs = rivals.model.labels, rivals.model.metrics(), rivals.trivial.metrics()

        def is_clear(name: str) -> bool:
            if (own := self.leads.get(name, 0)) > _BETTER_ERRORS or not (other and own):
                return own > _BETTER_ERRORS
            return (own + other.leads.get(name, 0)) / math.sqrt(2) > _BETTER_ERRORS

        for label in labels:
            suffix = f"/{label.feature.name}" if labels[1:] else ""
            kinds = ("auc", "accuracy", "loss") if label.classes else ("r2", "rmse", "mae")
            if not (metrics := [name + suffix for name in kinds if name + suffix in ours]):
                continue
            better = [name for name in metrics if standing(name, ours[name], theirs.get(name)) == "better"]
            if not any(map(is_clear, better)) or not (label.classes or metrics[0] in better):
                name, guess = metrics[0], "commonest class" if label.classes else "mean"
                ending = ". Check the label and the columns, or train for longer."
                if name in better:
                    rows = counted(rivals.model.rows, "row")
                    ending = f", which on {rows} may be chance. Hold out more rows (split), or {ONCE_WITHOUT}."
                said.append(
                    f"The model does not beat always answering the {guess}: its {split} {name} is {ours[name]:.4g} "
                    f"against {theirs[name]:.4g}{ending}"
                )
        return said
