"""The `kubeflow` section of the config."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from ...components.system.options import Options


def _like(pattern: str, example: str, may_be_secret: bool = False) -> AfterValidator:
    """A check that a value matches `pattern`. Its error shows `example`, and the value unless that may be secret."""

    def check(text: str) -> str:
        if re.fullmatch(pattern, text):
            return text
        if may_be_secret:
            raise ValueError(f"it should be written like {example}")
        raise ValueError(f"{text!r} should be written like {example}")

    return AfterValidator(check)


_NAME = r"[a-z0-9]([a-z0-9.-]*[a-z0-9])?"
Name = Annotated[str, _like(_NAME, "my-name, as Kubernetes names are")]
Memory = Annotated[str, _like(r"[1-9]\d*(Mi|Gi|Ti|M|G|T)", "8Gi or 512Mi")]
SecretKey = Annotated[str, _like(_NAME + r"/[\w.-]+", "secret-name/key", may_be_secret=True)]
Mount = Annotated[str, _like(r"(/[^/]+)+", "/mnt/rowmill")]


class StepOptions(Options):
    image: str | None = Field(None, description="This step's image, such as one with CUDA for the Trainer.")
    cpu: float | None = Field(None, gt=0, description="This step's cores.")
    memory: Memory | None = Field(None, description="This step's memory.")
    retries: int | None = Field(None, ge=0, description="This step's retries.")
    node_selector: dict[str, str] | None = Field(None, description="This step's node labels, in place of the others.")


@dataclass(frozen=True)
class PodSettings:
    """The fields of `StepOptions`, as they hold for one node."""

    image: str | None
    cpu: float
    memory: str
    retries: int
    node_selector: dict[str, str]


class KubeflowOptions(Options):
    image: str | None = Field(None, description="An image built from Rowmill's Dockerfile.")
    root: str | None = Field(
        None, description="Where runs are kept: a folder on one of the volumes, or a `gs://` or `s3://` URL."
    )
    volumes: dict[Name, Mount] = Field({}, description="Where every pod mounts each PersistentVolumeClaim.")
    password_secret: SecretKey = Field(
        "rowmill-metadata/password", description="The Kubernetes secret, and the key in it, with the store's password."
    )
    secrets: dict[str, SecretKey] = Field(
        {}, description="Further environment variables, such as a bucket's credentials, each from a `secret/key`."
    )
    image_pull_secrets: list[Name] = Field([], description="The secrets that a private registry needs.")
    cpu: float = Field(2, gt=0, description="The cores that a step requests, and by default its Beam workers.")
    memory: Memory = Field("4Gi", description="The memory that a step requests, and is limited to.")
    retries: int = Field(2, ge=0, description="Further attempts at a step that fails.")
    retry_policy: Literal["Always", "OnFailure", "OnError"] | None = Field(
        None,
        description="Which failures Argo retries. It needs a server later than 2.17. Default: the cluster's choice.",
    )
    node_selector: dict[str, str] = Field({}, description="The labels that a step's node must have.")
    gpus: int = Field(0, ge=0, description="GPUs for the Trainer. No other step gets any.")
    gpu_resource: str = Field("nvidia.com/gpu", description="The cluster's name for a GPU.")
    steps: dict[str, StepOptions] = Field({}, description="Settings by step, which override those above.")
    namespace: Name | None = Field(None, description="Where `submit` runs it, on a multi-user Kubeflow.")
    experiment: str | None = Field(None, description="The experiment that `submit` joins. Default: the run's name.")
    service_account: Name | None = Field(None, description="The pods' account. Default: Kubeflow's choice.")

    def pod_settings(self, node: str, node_defaults: StepOptions | None = None) -> PodSettings:
        """Each setting from the node's entry in `steps`, or else from `node_defaults`, or else from this section."""
        settings = self.model_dump(include=set(StepOptions.model_fields))
        for options in (node_defaults, self.steps.get(node)):
            if options:
                settings |= options.model_dump(exclude_none=True)
        return PodSettings(**settings)
