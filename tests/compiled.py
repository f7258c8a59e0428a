"""A compiled Kubeflow pipeline, read with KFP's own protos."""

from pathlib import Path

import yaml
from google.protobuf import json_format
from kfp import kubernetes
from kfp.pipeline_spec import pipeline_spec_pb2


class Compiled:
    """The two documents of a compiled file, parsed strictly: a field that KFP's protos lack is an error."""

    def __init__(self, path):
        self.text = Path(path).read_text()
        spec, platform = yaml.safe_load_all(self.text)
        self.spec = json_format.ParseDict(spec, pipeline_spec_pb2.PipelineSpec())
        self.platform = json_format.ParseDict(platform, pipeline_spec_pb2.PlatformSpec()).platforms["kubernetes"]
        self.deployment = json_format.ParseDict(spec["deploymentSpec"], pipeline_spec_pb2.PipelineDeploymentConfig())
        dags = [self.spec.root.dag, *(one.dag for one in self.spec.components.values() if one.HasField("dag"))]
        self.keys = {one.task_info.name: key for dag in dags for key, one in dag.tasks.items()}
        self.tasks = {one.task_info.name: one for dag in dags for one in dag.tasks.values()}

    def _label(self, name):
        return self.spec.components[self.tasks[name].component_ref.name].executor_label

    def container(self, name):
        return self.deployment.executors[self._label(name)].container

    def pod(self, name):
        found = json_format.MessageToDict(self.platform.deployment_spec.executors[self._label(name)])
        return json_format.ParseDict(found, kubernetes.kubernetes_executor_config_pb2.KubernetesExecutorConfig())

    def constants(self, name):
        parameters = self.tasks[name].inputs.parameters
        return {
            key: one.runtime_value.constant.string_value
            for key, one in parameters.items()
            if one.HasField("runtime_value")
        }
