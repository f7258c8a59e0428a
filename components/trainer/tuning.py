"""The whole Tuner step, as a plain function. KerasTuner chooses the values, and each trial is a training."""

import functools
import json
import math
import os
import tempfile
from typing import Any

import keras_tuner

from ..formats.preprocessing import Preprocessing
from ..formats.record_fields import TuningFacts
from ..formats.training import TunerCheckpoint, TunerTrial
from ..metrics.decisions import DecisionOptions
from ..storage import files
from ..system import events
from ..system.errors import ConfigError, DivergedError
from ..system.private.keras_parts import keep_trials_in
from .options import ModelOptions, SearchInterval, TrainOptions, with_searched
from .search import BEST_VALUES_FILE, decode_values, search_space
from .session import TrainingFolders, TrainingSession
from .training.fit_loop import monitored_loss
from .training.inputs import load_blocks

_ORACLES = {
    "random": keras_tuner.oracles.RandomSearchOracle,
    "bayesian": keras_tuner.oracles.BayesianOptimizationOracle,
    "grid": keras_tuner.oracles.GridSearchOracle,
}
_LOST = 1e9  # The score of a trial whose loss became infinite.


def _space(model: ModelOptions, train: TrainOptions) -> keras_tuner.HyperParameters:
    space = keras_tuner.HyperParameters()
    for key, values in search_space(model, train.tuner).items():
        if isinstance(values, SearchInterval):
            kind = space.Int if isinstance(values.min, int) and isinstance(values.max, int) else space.Float
            kind(key, values.min, values.max, sampling="log" if values.log else "linear")
        else:
            space.Choice(key, [json.dumps(value) for value in values])
    return space


def tune(
    blocks_folder: str,
    graph_folder: str,
    folder: str,
    model: ModelOptions,
    train: TrainOptions,
    checkpoints: str | None = None,
    deciding: DecisionOptions = DecisionOptions(),
) -> TuningFacts:
    """Writes the best values as stock Tuner does. Returns them, and every trial's values and eval loss.

    Trials that an earlier attempt left in `checkpoints` are not trained again.
    """
    finished = TunerCheckpoint.load(checkpoints).trials if checkpoints and TunerCheckpoint.is_in(checkpoints) else []
    if finished:
        events.emit(events.TransientNote(f"Resuming after trial {len(finished)}."))
    blocks, fitted, trials = load_blocks(blocks_folder), Preprocessing.load(graph_folder), list[TunerTrial]()
    if not ("eval" in blocks.splits and blocks.splits["eval"].rows):
        raise ConfigError("train.tuner compares its trials on the eval split, which has no rows. Set split.eval.")
    train = train.model_copy(update={"use_eval": False})  # Trials would differ in their folds, and so in their rows.
    objective, space = keras_tuner.Objective("eval_loss", "min"), _space(model, train)
    oracle = _ORACLES[train.tuner.algorithm](objective, train.tuner.count, seed=train.seed + 1, hyperparameters=space)
    with tempfile.TemporaryDirectory(prefix="rowmill-") as project:
        keep_trials_in(oracle, project)
        oracle.verbose = 0
        while (trial := oracle.create_trial("rowmill")).status == "RUNNING":
            values = decode_values(trial.hyperparameters.values)
            known = [one for one in finished if one["values"] == values]
            session = functools.partial(TrainingSession, blocks, fitted, *with_searched(model, train, values), deciding)
            trials.append(done := known[0] if known else _tried(session(), values))
            if checkpoints and not known:
                TunerCheckpoint(trials=trials).save(checkpoints)
            score = done.get("eval_metric", done["eval_loss"])
            outcome = (
                "diverged"
                if done["eval_loss"] is None
                else f"eval {train.monitor} {math.nan if score is None else score:.4f}"
            )
            events.note(f"Trial {len(trials)}: {_spelled(values)}: {outcome}")
            oracle.update_trial(
                trial.trial_id,
                {"eval_loss": _LOST if score is None else monitored_loss({train.monitor: score}, train.monitor)},
            )
            trial.status = "COMPLETED"
            oracle.end_trial(trial)
        (best,) = oracle.get_best_trials(1)
    if best.score == _LOST:
        raise DivergedError(f"No trial has a finite eval {train.monitor}. Lower train.learning_rate, or its search.")
    files.write(
        os.path.join(folder, BEST_VALUES_FILE), json.dumps(best.hyperparameters.get_config(), sort_keys=True).encode()
    )
    events.note(f"Best: {_spelled(chosen := decode_values(best.hyperparameters.values))}")
    return {"best": chosen, "trials": trials}


def _tried(session: TrainingSession, values: dict[str, Any]) -> TunerTrial:
    """By the standard loss, as trials may differ in the loss that they train with."""
    try:
        session.run(TrainingFolders(), is_quiet=True)
    except DivergedError:
        return TunerTrial(values=values, eval_loss=None)
    session.validate()
    metrics, monitor = session.validated.metrics if session.validated else {}, session.options.monitor
    trial = TunerTrial(values=values, eval_loss=metrics.get("loss"))
    return trial if monitor == "loss" else trial | {"eval_metric": metrics.get(monitor)}


def _spelled(values: dict[str, Any]) -> str:
    return ", ".join(f"{key} {f'{value:.3g}' if isinstance(value, float) else value}" for key, value in values.items())
