"""The `model` and `train` sections of the config."""

from typing import Literal

from pydantic import Field, PositiveInt, model_validator

from ..options import Options


class ModelOptions(Options):
    task: Literal["regression", "classification"] | None = Field(None, description="Default: inferred from the label.")
    type: Literal["mlp", "linear"] = Field("mlp", description="The kind of model.")
    hidden: list[PositiveInt] = Field([128, 128], description="The MLP's units, layer by layer.")
    activation: Literal["relu", "silu", "tanh"] = Field("relu", description="Of the hidden layers.")
    dropout: float = Field(0, ge=0, lt=1, description="The rate after each hidden layer.")
    embedding_size: PositiveInt = Field(8, description="The MLP's numbers for each category.")


class TrainOptions(Options):
    epochs: PositiveInt | None = Field(
        None, description="Default: from 60 for small data down to 1 for 4 million rows."
    )
    steps: PositiveInt | None = Field(None, description="Train for this many batches instead.")
    batch_size: PositiveInt | None = Field(None, description="Default: from 32 to 4,096, by the number of rows.")
    learning_rate: float | None = Field(None, gt=0, description="Adam's. Default: 0.003, or 0.03 for a linear model.")
    schedule: Literal["cosine", "constant"] = Field("cosine", description="How the learning rate falls.")
    patience: int = Field(10, ge=0, description="Epochs with no better eval loss before stopping; 0 never stops early.")
    seed: int = Field(0, ge=0, lt=2**31, description="Seeds the first weights and the shuffling.")
    cache: bool | None = Field(None, description="Keep the rows in memory. Default: if they take under 128 MB.")
    device: Literal["auto", "gpu", "cpu"] = Field("auto", description="`auto` takes the GPUs if there are any.")
    mixed_precision: bool = Field(
        False, description="Compute in 16 bits. The weights and the exported model stay float32."
    )
    xla: bool | None = Field(None, description="Compile the training step with XLA. Default: on a single GPU.")
    deterministic: bool = Field(False, description="Make a GPU repeat its results bit for bit, as a CPU does anyway.")

    @model_validator(mode="after")
    def _epochs_or_steps(self) -> "TrainOptions":
        if self.epochs and self.steps:
            raise ValueError("set epochs or steps, not both")
        return self
