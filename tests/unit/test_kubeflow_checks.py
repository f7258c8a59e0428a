"""What is refused before a pipeline is compiled for a cluster."""

import sys

import pytest

from rowmill import pipeline
from rowmill.pipeline.config.metadata import PASSWORD_VARIABLE
from rowmill.pipeline.kubeflow import checks
from support import PASSWORD, REPOSITORY, refusal

if sys.version_info < (3, 11):
    pytest.skip("kfp and TFX need different versions of protobuf on Python 3.10", allow_module_level=True)

from rowmill.pipeline.kubeflow import compiling

EXAMPLE = REPOSITORY / "configs" / "kubeflow.yaml"


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ("data.path=/home/me/penguins.csv", "data.path is /home/me/penguins.csv, which the pods cannot see"),
        ("data.path=/mnt/rowmill-other/a.csv", "Give a path below /mnt/rowmill, or a bucket's URL"),
        ("export.path=serving", "export.path is /"),
        ("train.start_from=./weights.csv", "train.start_from is /"),
        ("kubeflow.volumes={}", "kubeflow.root is /mnt/rowmill/runs, which the pods cannot see"),
        ("kubeflow.root=null", "kubeflow.root is not set"),
        ("kubeflow.image=null", "kubeflow.image is not set"),
        ("metadata.host=null", "pods cannot share SQLite"),
        ("metadata.host=127.0.0.1", "which in a pod is that pod"),
        (f"metadata.password={PASSWORD}", f"put it in the variable {PASSWORD_VARIABLE}"),
        (f"beam.args=[--s3_secret_access_key={PASSWORD}]", "with kubeflow.secrets"),
        (f"beam.args=[--s3_secret_access_key, {PASSWORD}]", "has --s3_secret_access_key with a secret"),
        (f"beam.args=[--environment_options=process_variables=DB_PASSWORD={PASSWORD}]", "with kubeflow.secrets"),
        (f"""beam.args=['--environment_config={{"env": {{"AWS_SECRET": "{PASSWORD}"}}}}']""", "with kubeflow.secrets"),
        (f"beam.args=['--s3_endpoint_url=https://me:{PASSWORD}@example.com']", "with kubeflow.secrets"),
        (f"beam.args=--s3_secret_access_key={PASSWORD}", "beam.args should be a list"),
        (f"beam.args=[--s3_secret_access_key {PASSWORD}]", "has --s3_secret_access_key with a secret"),
        (f"beam.args=[--api_key={PASSWORD}]", "has --api_key with a secret"),
        ("features.preprocessing_fn=gs://bucket/own.py", "there is no gs"),
        ("kubeflow.root=hdfs://bucket/runs", "or a bucket's URL (gs://, s3://)"),
        ("data.path=file:///home/me/a.csv", "or a bucket's URL (gs://, s3://"),
        ("kubeflow.steps.Training.cpu=2", "Did you mean Trainer?"),
        ("kubeflow.steps.Transform.gpus=1", "Did you mean kubeflow.gpus?"),
        ("kubeflow.memory=4 GB", "like 8Gi"),
        ("kubeflow.gpus=0", "Set kubeflow.gpus"),
        ("train.device=cpu", "would leave idle"),
        ("train.epochs=endless", "nobody can press Ctrl-C"),
        ("train.tuner.trials=2", "not the Tuner's"),
    ],
)
def test_what_cannot_work_on_a_cluster_is_refused_with_the_remedy(setting, said, tmp_path):
    message = refusal(lambda: compiling.compile_pipeline(pipeline.load_config(EXAMPLE, [setting]), str(tmp_path / "a")))
    assert said in message and PASSWORD not in message and not list(tmp_path.iterdir())


def test_a_name_that_only_sounds_secret_is_let_through():
    names = "--project=secret-santa, --temp_location=gs://b/tokens, --sdk_container_image=a/tokenizer:1, --x=token:80"
    config = pipeline.load_config(EXAMPLE, [f"beam.args=[{names}]"])
    assert len(config.beam.args) == 4 and checks.check_for_cluster(config) is None
