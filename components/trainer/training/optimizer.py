"""The ensemble's optimizer, which has a rule for each kind of weight. Keras 3 alone, but for sparse gradients."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import keras
from keras import ops

_MOMENTUM = 0.9
_SQUARES_MOMENTUM = 0.99
_EPSILON = 1e-24  # Under a root.
_WEIGHT_DECAY = 0.1
_MUON_SCALE = 0.15  # At 0.2, Muon's steps would be about as long as Adam's.
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # The polynomial of Jordan et al. (2024), which moves singular values to 1.
_NEWTON_SCHULZ_STEPS = 4
_EMBEDDING_RATE = 30  # Times the others' rate, as Adagrad's steps shrink.
_AVERAGING = 8  # The averaged weights are those of about the last eighth of the steps so far.


class EnsembleOptimizer(keras.optimizers.Optimizer):
    """Muon for the hidden layers' kernels, Adagrad for embeddings, and Adam for the rest. It keeps averaged weights.

    An embedding's row changes only in a step that uses it. So `is_sparse` gives the same steps without touching the
    other rows. `prior` is the weight of the embeddings' squared lengths in the loss.
    """

    def __init__(self, learning_rate: Any, prior: float, is_sparse: bool) -> None:
        super().__init__(learning_rate, name="ensemble_optimizer")
        self._prior = prior
        self._is_sparse = is_sparse

    def build(self, variables: list[Any]) -> None:
        if self.built:
            return
        super().build(variables)
        self._rules: list[Callable[..., None]] = []
        self._states = []
        for variable in variables:
            average = ops.convert_to_tensor(variable)
            if variable.name == "embeddings":
                self._rules.append(self._adagrad)
                # A row's average, its sum of squared gradients and its uses lie together, so one look-up finds them.
                initial_states = [ops.pad(average, ((0, 0), (0, 2)))]
            elif "hidden" in variable.path and variable.name == "kernel":
                self._rules.append(self._muon)
                initial_states = [average, 0 * average]
            else:
                self._rules.append(self._adam)
                initial_states = [average, 0 * average, 0 * average]
            self._states.append([self._state(values) for values in initial_states])

    def _state(self, values: Any) -> Any:
        state = self.add_variable(values.shape)
        state.assign(ops.copy(values))  # On JAX, two variables must not share a buffer.
        return state

    def average_of(self, variable: Any) -> Any:
        """The variable's averaged values."""
        return self._states[self._get_variable_index(variable)][0][..., : variable.shape[-1]]

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        index = self._get_variable_index(variable)
        rate = ops.cast(learning_rate, "float32")
        step = ops.cast(self.iterations + 1, "float32")
        self._rules[index](gradient, rate, step, variable, *self._states[index])

    def _move(self, change: Any, step: Any, variable: Any, average: Any) -> None:
        moved = variable - change
        self.assign(variable, moved)
        self.assign_add(average, (moved - average) * _share_of_average(step))

    def _adam(self, gradient: Any, rate: Any, step: Any, variable: Any, average: Any, mean: Any, square: Any) -> None:
        self.assign_add(mean, (gradient - mean) * (1 - _MOMENTUM))
        self.assign_add(square, (ops.square(gradient) - square) * (1 - _SQUARES_MOMENTUM))
        correction = ops.sqrt(1 - _SQUARES_MOMENTUM**step) / (1 - _MOMENTUM**step)
        change = correction * mean * ops.rsqrt(square + _EPSILON)
        is_bias = variable.shape[1] == 1
        if not is_bias:
            change += _WEIGHT_DECAY * variable
        self._move(rate * change, step, variable, average)

    def _muon(self, gradient: Any, rate: Any, step: Any, variable: Any, average: Any, momentum: Any) -> None:
        self.assign(momentum, _MOMENTUM * momentum + gradient)
        direction = _orthogonalized(gradient + _MOMENTUM * momentum)
        scale = _MUON_SCALE * math.sqrt(max(variable.shape[1:]))
        self._move(rate * (scale * direction + _WEIGHT_DECAY * variable), step, variable, average)

    def _adagrad(self, gradient: Any, rate: Any, step: Any, variable: Any, state: Any) -> None:
        if self._is_sparse:
            import tensorflow as tf

            # Adding to the same row twice would be done in parallel, and so in no fixed order.
            rows, places = tf.unique(gradient.indices)
            summed = tf.math.unsorted_segment_sum(gradient.values, places, tf.size(rows))
            changes = self._row_changes(summed, rate, step, tf.gather(variable, rows), tf.gather(state.value, rows))
            changes = [tf.IndexedSlices(change, rows) for change in changes]
        else:
            changes = self._row_changes(ops.convert_to_tensor(gradient), rate, step, variable, state)
        self.assign_add(variable, changes[0])
        self.assign_add(state, changes[1])

    def _row_changes(self, gradient: Any, rate: Any, step: Any, rows: Any, state: Any) -> list[Any]:
        """What to add to an embedding's rows, and to their state."""
        average, squares, uses = state[:, :-2], state[:, -2:-1], state[:, -1:]
        is_used = ops.sign(ops.sum(ops.abs(gradient), axis=1, keepdims=True))
        # A row that is used in one step of a hundred takes the prior's pull for all hundred at once.
        gradient = gradient + 2 * self._prior * is_used * step / (uses + 1) * rows
        square = ops.mean(ops.square(gradient), axis=1, keepdims=True)
        change = -_EMBEDDING_RATE * rate * ops.rsqrt(squares + square + _EPSILON) * gradient
        average_change = is_used * _share_of_average(uses + 1) * (rows + change - average)
        return [change, ops.concatenate([average_change, square, is_used], axis=1)]


@contextlib.contextmanager
def averaged_weights(model: keras.Model) -> Iterator[None]:
    """Within this, a model that is compiled with `EnsembleOptimizer` has its averaged weights."""
    optimizer = getattr(model.optimizer, "inner_optimizer", model.optimizer)
    if not isinstance(optimizer, EnsembleOptimizer):
        yield
        return
    latest = model.get_weights()
    for variable in model.trainable_variables:
        variable.assign(ops.copy(optimizer.average_of(variable)))
    yield
    model.set_weights(latest)


def _share_of_average(updates: Any) -> Any:
    return _AVERAGING / (updates + _AVERAGING - 1)


def _orthogonalized(matrices: Any) -> Any:
    """Each member's matrix with its singular values moved near 1, so that a step goes as far in every direction."""
    is_tall = matrices.shape[1] > matrices.shape[2]
    if is_tall:
        matrices = ops.transpose(matrices, (0, 2, 1))
    matrices = matrices * ops.rsqrt(ops.sum(ops.square(matrices), axis=(1, 2), keepdims=True) + _EPSILON)
    linear, cubic, quintic = _NEWTON_SCHULZ
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = ops.matmul(matrices, ops.transpose(matrices, (0, 2, 1)))
        matrices = linear * matrices + ops.matmul(cubic * gram + quintic * ops.matmul(gram, gram), matrices)
    if is_tall:
        return ops.transpose(matrices, (0, 2, 1))
    return matrices
