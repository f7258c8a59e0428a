"""The steps as plain functions, on a config and a folder: no TFX, no store and no cache."""

from dataclasses import dataclass
from pathlib import Path

from rowmill.components.feeding.blocks import stored_chunks
from rowmill.components.formats.blocks import BlocksMetadata
from rowmill.components.formats.examples import ExamplesMetadata
from rowmill.components.formats.preprocessing import Preprocessing
from rowmill.components.formats.schema import SCHEMA_FILE
from rowmill.components.statistics_gen.step import compute_statistics
from rowmill.components.system import events
from rowmill.components.trainer.session import TrainingSession
from rowmill.components.transform.fitting.fit import TargetSpec, fit_preprocessing
from rowmill.components.transform.step import TransformFolders, transform
from rowmill.components.workers.tasks import Workers
from rowmill.pipeline import load_config
from rowmill.pipeline.commands.convert import convert_table
from rowmill.pipeline.config.sections import Config
from support import write

ONE_WORKER = ["--direct_num_workers=1"]


@dataclass
class Steps:
    """Each method runs one step on what the earlier ones have left in `folder`."""

    folder: Path
    config: Config

    @classmethod
    def on(cls, folder, table, *settings):
        """Converts a path or a CSV's text. Unless `settings` differ, every row trains, and the label is y."""
        path = write(folder / "rows.csv", table) if isinstance(table, str) else table
        document = {"data": {"path": path, "label": "y"}, "split": {"train": 1}, "beam": {"workers": 1}}
        steps = cls(folder, load_config(document, settings))
        convert_table(steps.config, steps.path("examples"))
        return steps

    def path(self, name):
        return str(self.folder / name)

    @property
    def goal(self):
        data, model, train = self.config.data, self.config.model, self.config.train
        task, power, time = self.config.task_for_training, self.config.tweedie_power, self.config.split.time
        return TargetSpec(
            data.labels, task, model.classes, train.sample_weight, train.start_from, time, power, model.offset
        )

    def statistics(self):
        compute_statistics(self.path("examples"), self.path("statistics"), ONE_WORKER)
        return self.path("statistics")

    def fit(self):
        examples, workers = self.path("examples"), Workers(self.path("scratch"), ONE_WORKER)
        return fit_preprocessing(
            examples, ExamplesMetadata.load_or_infer(examples), self.goal, self.config.features_for_training, workers
        )

    def transform(self):
        write(self.folder / "schema" / SCHEMA_FILE, (self.folder / "examples" / SCHEMA_FILE).read_bytes())
        folders = TransformFolders(*map(self.path, ("examples", "schema", "graph", "blocks")))
        transform(folders, self.goal, self.config.features_for_training, ONE_WORKER)
        return self

    def session(self, *settings):
        config = load_config(self.config.stated, settings)
        config.check_runnable()
        return _session(self.path("blocks"), self.path("graph"), config)

    def train(self, *settings):
        session = self.session(*settings)
        return session, session.run()


def _session(blocks, graph, config):
    return TrainingSession(BlocksMetadata.load(blocks), Preprocessing.load(graph), config.model, config.train)


def trained(blocks, graph, config):
    """The session of a finished training, and its history. Nothing is exported."""
    session = _session(blocks, graph, config)
    return session, session.run()


def network_metrics(session, split):
    """Those of the trained network alone, with no trees and no calibration, on a held-out split."""
    return session.scorer.score(session.predictor.predict_chunks(stored_chunks(session.blocks, split))).metrics


def with_warnings(function, *arguments):
    with events.gathered_notes() as notes:
        result = function(*arguments)
    return result, [note.text for note in notes if note.warning]
