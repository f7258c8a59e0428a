"""The whole Tuner step, as a plain function. KerasTuner chooses the values, and each trial is a training."""

import json
import math
import os
import tempfile
from collections.abc import Callable
from typing import Any

import keras_tuner

from ..feeding.blocks import load_blocks
from ..formats.preprocessing import Preprocessing
from ..formats.record_fields import TuningFacts
from ..formats.training import TunerCheckpoint, TunerTrial
from ..metrics.decisions import DecisionOptions
from ..storage import files
from ..system import events
from ..system.errors import ConfigError, DivergedError
from ..system.private.keras_parts import keep_trials_in
from .options import ModelOptions, SearchInterval, TrainOptions, TunerOptions, with_searched
from .parameters import BEST_VALUES_FILE, decode_values
from .session import TrainingSession
from .training.fit_loop import monitored_loss

_ORACLES = {
    "random": keras_tuner.oracles.RandomSearchOracle,
    "bayesian": keras_tuner.oracles.BayesianOptimizationOracle,
    "grid": keras_tuner.oracles.GridSearchOracle,
}
_FAILED_SCORE = 1e9  # For a trial that diverged, or whose monitored metric is undefined.


def tune(
    blocks_folder: str,
    graph_folder: str,
    folder: str,
    model: ModelOptions,
    train: TrainOptions,
    checkpoints: str | None = None,
    decision_options: DecisionOptions = DecisionOptions(),
) -> TuningFacts:
    """Writes the best values to `folder` as stock Tuner does. Returns them, and every trial's values and eval loss.

    Trials that an earlier attempt left in `checkpoints` are not trained again.
    """
    earlier_trials = []
    if checkpoints and TunerCheckpoint.is_in(checkpoints):
        earlier_trials = TunerCheckpoint.load(checkpoints).trials
    if earlier_trials:
        events.emit(events.TransientNote(f"Resuming after trial {len(earlier_trials)}."))
    blocks = load_blocks(blocks_folder)
    fitted = Preprocessing.load(graph_folder)
    if not blocks.rows_in("eval"):
        raise ConfigError("train.tuner compares its trials on the eval split, which has no rows. Set split.eval.")
    train = train.model_copy(update={"use_eval": False})  # Trials would differ in their folds, and so in their rows.
    trials: list[TunerTrial] = []

    def evaluate(values: dict[str, Any]) -> float:
        trial = next((earlier for earlier in earlier_trials if earlier["values"] == values), None)
        if not trial:
            session = TrainingSession(blocks, fitted, *with_searched(model, train, values), decision_options)
            trial = _run_trial(session, values)
            if checkpoints:
                TunerCheckpoint(trials=[*trials, trial]).save(checkpoints)
        trials.append(trial)
        heading = f"Trial {len(trials)}: {_format_values(values)}"
        if trial["eval_loss"] is None:
            events.note(f"{heading}: diverged")
            return _FAILED_SCORE
        metric = trial.get("eval_metric", trial["eval_loss"])
        if metric is None:
            events.note(f"{heading}: eval {train.monitor} is undefined")
            return _FAILED_SCORE
        events.note(f"{heading}: eval {train.monitor} {metric:.4f}")
        return monitored_loss({train.monitor: metric}, train.monitor)

    best = _search(model, train, evaluate)
    if best.score == _FAILED_SCORE:
        raise DivergedError(f"No trial has a finite eval {train.monitor}. Lower train.learning_rate, or its search.")
    config = json.dumps(best.hyperparameters.get_config(), sort_keys=True)
    files.write(os.path.join(folder, BEST_VALUES_FILE), config.encode())
    best_values = decode_values(best.hyperparameters.values)
    events.note(f"Best: {_format_values(best_values)}")
    return {"best": best_values, "trials": trials}


def _search(model: ModelOptions, train: TrainOptions, evaluate: Callable[[dict[str, Any]], float]) -> Any:
    """Calls `evaluate` with each set of values that KerasTuner proposes. Returns its trial with the lowest result."""
    objective = keras_tuner.Objective("eval_loss", "min")
    space = _keras_tuner_space(model, train)
    oracle = _ORACLES[train.tuner.algorithm](objective, train.tuner.count, seed=train.seed + 1, hyperparameters=space)
    with tempfile.TemporaryDirectory(prefix="rowmill-") as project:
        keep_trials_in(oracle, project)
        oracle.verbose = 0
        while True:
            trial = oracle.create_trial("rowmill")
            if trial.status != "RUNNING":
                return oracle.get_best_trials(1)[0]
            score = evaluate(decode_values(trial.hyperparameters.values))
            oracle.update_trial(trial.trial_id, {"eval_loss": score})
            trial.status = "COMPLETED"
            oracle.end_trial(trial)


def search_space(model: ModelOptions, tuner: TunerOptions) -> dict[str, list[Any] | SearchInterval]:
    """`train.tuner.search`, or by default the learning rate, and the dropout of a model that has it."""
    if tuner.search:
        return tuner.search
    space: dict[str, list[Any] | SearchInterval] = {"train.learning_rate": SearchInterval(min=5e-4, max=0.03, log=True)}
    if model.kind == "ensemble":  # Unset, it drops whole columns, and so the default model is among the trials.
        space["model.dropout"] = [None, 0.1, 0.3]
    if model.kind == "mlp":
        space["model.dropout"] = [0.0, 0.1, 0.3]
    return space


def _keras_tuner_space(model: ModelOptions, train: TrainOptions) -> keras_tuner.HyperParameters:
    space = keras_tuner.HyperParameters()
    for key, values in search_space(model, train.tuner).items():
        if not isinstance(values, SearchInterval):
            space.Choice(key, [json.dumps(value) for value in values])
            continue
        sampling = "log" if values.log else "linear"
        if isinstance(values.min, int) and isinstance(values.max, int):
            space.Int(key, values.min, values.max, sampling=sampling)
        else:
            space.Float(key, values.min, values.max, sampling=sampling)
    return space


def _run_trial(session: TrainingSession, values: dict[str, Any]) -> TunerTrial:
    """Trains and scores one model. Its eval loss is the standard one, as trials may train with different losses."""
    try:
        session.run(is_quiet=True)
    except DivergedError:
        return TunerTrial(values=values, eval_loss=None)
    metrics = {name: value for name, value in session.validate().items() if not math.isnan(value)}
    trial = TunerTrial(values=values, eval_loss=metrics.get("loss"))
    if session.options.monitor != "loss":
        trial["eval_metric"] = metrics.get(session.options.monitor)
    return trial


def _format_values(values: dict[str, Any]) -> str:
    parts = []
    for key, value in values.items():
        if isinstance(value, float):
            value = f"{value:.3g}"
        elif value is None:
            value = "default"
        parts.append(f"{key} {value}")
    return ", ".join(parts)
