"""A step that logs a run's parameters, metrics and report to MLflow. It needs Rowmill's `mlflow` extra.

In a config:  graph: {extend: mlflow_step.py}
The store is $MLFLOW_TRACKING_URI, or else mlflow.db in the current folder.
"""

import os
import re
import tempfile

import mlflow
from tfx import v1 as tfx
from tfx.types.standard_artifacts import ModelEvaluation, String

from rowmill import pipeline

Input, Output = tfx.dsl.components.InputArtifact, tfx.dsl.components.OutputArtifact


@tfx.dsl.components.component
def LogToMlflow(
    evaluation: Input[ModelEvaluation], mlflow_run: Output[String], store: tfx.dsl.components.Parameter[str]
):
    """It takes the evaluation so that it runs again for each new one, and is cached otherwise."""
    run = pipeline.run_so_far()
    mlflow.set_tracking_uri(os.environ.get("MLFLOW_TRACKING_URI") or store)
    mlflow.set_experiment(run.name)
    with mlflow.start_run(run_name=run.run_id) as logged, tempfile.TemporaryDirectory() as folder:
        for section in ("data", "split", "features", "model", "train"):
            settings = run.resolved_config[section].items()
            mlflow.log_params({f"{section}.{key}": value for key, value in settings if value not in (None, [], {})})
        for split, metrics in run.metrics.items():  # A metric's name may hold a label's, and MLflow allows few signs.
            mlflow.log_metrics({re.sub(r"[^\w/ -]", "_", f"{split}_{name}"): value for name, value in metrics.items()})
        mlflow.set_tags(
            {"rowmill.weights_sha256": run.hashes["weights"], "rowmill.pushed": run.paths.get("pushed", "")}
        )
        mlflow.log_artifact(pipeline.write_report(run, os.path.join(folder, "report.html")))
    mlflow_run.value = logged.info.run_id


def extend(steps):
    # A parameter is recorded, so a password in the address is left out. Another store is another cache key.
    store = re.sub(r"//[^/@]*@", "//", os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{os.getcwd()}/mlflow.db")
    return [LogToMlflow(evaluation=steps["Evaluator"].outputs["evaluation"], store=store)]
