"""`train.function`: what it is given, what it may return, and what it does not go with."""

import os
import textwrap

import keras
import numpy as np
import pytest
import tensorflow as tf
from specs import BINARY, categories_of, numbers_of

import bucket  # noqa: F401  It serves `ram://`.
from rowmill.components.formats.preprocessing import CategoricalInput, FittedLabel, TokenBag
from rowmill.components.records.features import Feature
from rowmill.components.storage import files, staging
from rowmill.components.system import events
from rowmill.components.trainer.input_spec import InputSpec
from rowmill.components.trainer.networks.user_models import activation_of
from rowmill.components.trainer.parameters import cache_identity
from rowmill.components.trainer.training.user_loop import TrainingTask, run_user_loop
from rowmill.pipeline import load_config
from rowmill.pipeline.running import checkpoints
from rowmill.pipeline.running.attachments import attached_files
from steps import Steps
from support import refusal, write

HEADER = """
import keras
import tensorflow as tf
from keras import layers, ops


class Net(keras.Model):
    def __init__(self, units, ending=lambda values: values):
        super().__init__()
        self.head = layers.Dense(units, kernel_initializer="zeros")
        self.ending = ending

    def call(self, inputs):
        return self.ending(self.head(inputs["numbers"]))


def built(model, given):
    model(next(iter(given.train))[0])
    return model


def train_model(given):
"""


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """`sold` is yes for nine rows in ten."""
    random = np.random.default_rng(0)
    lines = ["age,city,weight,price,sold"]
    for row in range(200):
        age = "" if row % 7 == 0 else random.integers(20, 70)
        lines.append(f"{age},{'abc'[row % 3]},{1 + row % 2},{random.normal(50, 5):.2f},{'yes' if row % 10 else 'no'}")
    settings = ("data.label=[sold, price]", "train.sample_weight=weight", "split={train: 0.8, eval: 0.2}")
    return Steps.on(tmp_path_factory.mktemp("shop"), "\n".join(lines), *settings).transform()


def loop(folder, body):
    """The setting that names a function with this body."""
    return f"train.function={write(folder / 'loop.py', HEADER + textwrap.indent(textwrap.dedent(body), '    '))}"


@pytest.mark.slow
def test_the_function_is_given_the_rows_and_their_layout(shop, tmp_path):
    body = """
        keras.given = given
        given.log_epoch({"loss": tf.constant(2.0), "val_loss": 3, "auc": float("nan")})
        sold = layers.Dense(2, kernel_initializer="zeros", bias_initializer=lambda *_, **__: [0.0, 2.0])
        return keras.Model(given.inputs, (sold(given.features), layers.Dense(1)(given.features)))
    """
    heard = []
    with events.listening(heard.append):
        session, history = shop.train(loop(tmp_path, body), "train.batch_size=50")
    given = vars(keras).pop("given")
    assert given.spec.columns == {"age": {"numbers": [0, 1]}, "city": {"categories": [0]}}
    assert [number.method for number in given.spec.numbers] == ["z_score", "is_missing"]
    assert given.spec.embedding_rows == 5
    sold, price = given.spec.labels
    assert sold.classes == ["no", "yes"]
    assert (price.means[0], price.scales[0]) == pytest.approx((50, 5), abs=1)

    inputs, (classes, prices), weights = next(iter(given.train))
    assert (classes.shape, prices.shape, weights.shape) == ((50, 1), (50, 1), (50,))
    assert sum(len(batch[2]) for batch in given.eval) == session.blocks.rows_in("eval")
    assert history.epochs == [{"loss": 2, "eval_loss": 3}]
    assert [event.number for event in heard if isinstance(event, events.EpochFinished)] == [1]
    # The two logits have become the second class's probability.
    assert session.predictor(inputs)[:, 0] == pytest.approx(1 / (1 + np.exp(-2)))


TWO_HEADS = """
    class Two(Net):
        def call(self, inputs):
            return {}
    return built(Two(1), given)
"""


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("pass", "it returns NoneType, and should return the trained Keras 3 model"),
        ("return keras.callbacks.History()", "it returns History"),
        ("return Net(1)", "a model that has no weights yet"),
        ("return 1 / 0", "loop.py, line 23: ZeroDivisionError: division by zero (train.function)"),
        ("return built(Net(2), given)", "with several labels a tuple of them in their order"),
        ("return keras.Sequential([keras.Input((9,)), layers.Dense(1)])", "should take the datasets' dict of numbers"),
        (TWO_HEADS.format("super().call(inputs), inputs['numbers']"), "ends in [2] values"),
        (TWO_HEADS.format("super().call(inputs), super().call(inputs) / 0"), "NaN or infinity for 'price'"),
        (TWO_HEADS.format("0.9 + super().call(inputs) / 100, super().call(inputs)"), "look like probabilities"),
        (
            "shift = tf.Variable(1.0)" + textwrap.dedent(TWO_HEADS.format("[super().call(inputs) + shift] * 2")),
            "a variable that is not among its weights",
        ),
    ],
)
def test_a_wrong_result_is_explained(tmp_path, body, said):
    sold = FittedLabel(Feature("sold", "integer"), "binary", [0, 1])
    price = FittedLabel(Feature("price", "float"), "regression", means=[0.0], scales=[1.0])
    spec = InputSpec(numbers_of(2), (), [sold, price])
    ones = np.ones((4, 1), np.float32)
    rows = tf.data.Dataset.from_tensors(({"numbers": np.c_[ones, ones]}, (ones, ones)))
    given = TrainingTask(spec.keras_inputs(), None, spec, rows, None, str(tmp_path), print)
    function = load_config({}, [loop(tmp_path, body)]).train.user_function
    assert said in refusal(run_user_loop, function, given)


def test_a_functional_model_gets_only_the_inputs_that_it_names(tmp_path):
    price = FittedLabel(Feature("price", "float"), "regression", means=[0.0], scales=[1.0])
    spec = InputSpec(numbers_of(1), (CategoricalInput("city", "vocabulary", 3),), [price])
    inputs = {"numbers": np.float32([[7]]), "categories": np.int32([[2]])}
    rows = tf.data.Dataset.from_tensors((inputs, np.float32([[0]])))
    body = """
        start = keras.Input((1,))
        return keras.Model({"numbers": start}, layers.Dense(1, kernel_initializer="ones")(start))
    """
    function = load_config({}, [loop(tmp_path, body)]).train.user_function
    network = run_user_loop(function, TrainingTask(spec.keras_inputs(), None, spec, rows, None, "", print))
    assert network.model(inputs).numpy().tolist() == [[7]]


class Ending(keras.Model):
    activation = staticmethod(keras.activations.sigmoid)  # It is that of a hidden layer, and says nothing.

    def __init__(self, units, ending):
        super().__init__()
        half = keras.initializers.Constant(0.5)
        self.head = keras.layers.Dense(units, kernel_initializer="zeros", bias_initializer=half)
        self.ending = ending

    def call(self, values):
        return self.ending(self.head(self.activation(values)))


@pytest.mark.parametrize(
    ("units", "ending", "activation"),
    [
        (1, lambda logits: logits, "linear"),
        (2, lambda logits: logits, "linear"),  # With its own weights it gives 0.5 and 0.5.
        (2, keras.ops.log_softmax, "linear"),
        (1, lambda logits: keras.ops.sigmoid(logits) * logits, "linear"),
        (1, lambda logits: 0.5 + logits / 100, "linear"),
        (1, keras.ops.sigmoid, "sigmoid"),
        (1, lambda logits: 1 / (1 + keras.ops.exp(-logits)), "sigmoid"),
        (2, keras.ops.sigmoid, "sigmoid"),
        (2, lambda logits: (keras.ops.softmax(logits) + keras.ops.softmax(2 * logits)) / 2, "softmax"),
    ],
)
@pytest.mark.parametrize("trainable", [True, False])
def test_a_subclass_gives_probabilities_only_if_it_would_with_any_weights(units, ending, activation, trainable):
    label = FittedLabel(Feature("y", "integer"), "binary", [0, 1])
    spec = InputSpec(numbers_of(2), (), [label])
    inputs = spec.keras_inputs()
    model = Ending(units, ending)
    values = model(inputs["numbers"])
    model.trainable = trainable
    assert activation_of(values, inputs, spec, label) == activation
    assert [weights.tolist() for weights in model.get_weights()] == [[[0] * units] * 2, [0.5] * units]


def mean_of_tokens(inputs):
    """NaN for a row of padding alone."""
    embedded = keras.layers.Embedding(4, 2, mask_zero=True)(inputs["tokens"])
    return keras.layers.GlobalAveragePooling1D()(embedded)


def table_of_one_column(inputs):
    """Fails for a row that is not the second category's."""
    return keras.layers.Embedding(4, 2)(inputs["categories"][:, 1] - 22)


def logarithm_of_numbers(inputs):
    """NaN if any of them is negative."""
    return keras.ops.log(inputs["numbers"])


@pytest.mark.parametrize("features", [mean_of_tokens, table_of_one_column, logarithm_of_numbers])
@pytest.mark.parametrize(("ending", "activation"), [(keras.ops.negative, "linear"), (keras.ops.sigmoid, "sigmoid")])
def test_a_subclass_is_tried_on_rows_that_it_could_get(features, ending, activation):
    bag = TokenBag("words", "text", ["a", "b"], [1.0, 1.0], width=3)
    spec = InputSpec(numbers_of(30), categories_of(20, 2), [BINARY], bags=(bag,))
    inputs = spec.keras_inputs()
    assert activation_of(Ending(1, ending)(features(inputs)), inputs, spec, BINARY) == activation


def test_outputs_that_are_never_a_number_are_not_taken_for_probabilities():
    spec = InputSpec(numbers_of(1), (), [BINARY])
    inputs = spec.keras_inputs()
    values = Ending(1, lambda logits: logits * np.nan)(inputs["numbers"])
    assert activation_of(values, inputs, spec, BINARY) == "linear"


@pytest.mark.parametrize(
    "setting",
    [
        *("model.function=net.py", "model.hidden=[8]", "model.type=linear", "model.layers=[Flatten]", "model.trees=9"),
        *("train.epochs=3", "train.loss=poisson", "train.learning_rate=0.1", "train.class_weights=balanced"),
        *("train.start_from=serving", "train.tuner.trials=2", "train.mirror=true", "train.use_eval=true"),
        "train.effort=quick",
    ],
)
def test_a_key_that_the_function_would_not_heed_is_refused(setting):
    config = load_config({"data": {"label": "y"}}, ["train.function=loop.py", "train.seed=1", setting])
    key = ".".join(setting.partition("=")[0].split(".")[:2])
    assert f"so {key} would have no effect" in refusal(config.check_runnable)


def test_the_function_is_recorded_and_counts_by_its_code_and_not_by_its_path(tmp_path):
    def identity(folder, body):
        config = load_config({}, [loop(tmp_path / folder, body)])
        assert body in attached_files(config, "Trainer")["train.function"]["content"]
        return cache_identity({"model_options": "{}", "train_options": config.train.model_dump_json()})

    assert identity("a", "return 1") == identity("b", "return 1") != identity("b", "return 2")


@pytest.mark.slow
def test_its_checkpoints_outlast_a_failure_and_go_with_the_steps_own(shop, tmp_path):
    body = """
        with open(given.checkpoints + "/attempts", "a+") as file:
            file.write("x")
            raise OSError(file.tell())
    """
    folder = str(tmp_path / "checkpoints")
    for attempt in (1, 2):
        assert f"OSError: {attempt} " in refusal(shop.session(loop(tmp_path, body)).run, folder)
    checkpoints.clear(folder)
    assert not os.path.exists(folder)


def test_checkpoints_in_a_bucket_are_a_local_folder_that_is_copied_back_on_an_interrupt(tmp_path):
    url = f"ram://{tmp_path.name}/function"
    files.write(f"{url}/old/weights", b"1")
    with pytest.raises(KeyboardInterrupt), staging.for_resuming(url) as folder:
        os.rename(f"{folder}/old", f"{folder}/new")
        raise KeyboardInterrupt
    assert {name: files.read(path) for name, path in files.by_name(url).items()} == {"new/weights": b"1"}
    files.remove(url)
