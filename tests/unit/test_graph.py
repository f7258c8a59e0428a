"""Which nodes the graph has, and in which order they run."""

import pytest

from rowmill import components
from rowmill.components.executors.base import StepExecutor
from rowmill.pipeline import load_config
from rowmill.pipeline.running.graph import build_graph
from rowmill.pipeline.running.lifecycle import run_so_far
from rowmill.pipeline.store.root import Store
from support import refusal, write

OWN = """
from tfx import v1 as tfx
from tfx.types import standard_artifacts as kinds

@tfx.dsl.components.component
def Look(model: tfx.dsl.components.InputArtifact[kinds.Model]):
    pass

def extend(steps):
    look = Look(model=steps["Trainer"].outputs["model"])
    {}
"""
LAST = ["Trainer", "WeightsExporter", "LatestBlessedModel", "Evaluator"]


@pytest.fixture
def graph(tmp_path):
    def build(ending, *settings, **options):
        config = {
            "data": {"path": "rows.csv", "label": "y"},
            "graph": {"extend": write(tmp_path / "own.py", OWN.format(ending))},
        }
        return build_graph(load_config(config, settings), Store(tmp_path), **options)

    return build


def test_a_step_runs_last_unless_one_of_ours_waits_for_it(graph):
    last, gate = graph("return [look]"), graph('steps["Pusher"].add_upstream_node(look); return look')
    assert (list(last.nodes)[-6:], last.gates) == ([*LAST, "Pusher", "Look"], set())
    assert (list(gate.nodes)[-6:], gate.gates) == ([*LAST, "Look", "Pusher"], {"Look"})


@pytest.mark.parametrize(("settings", "options"), [(["export.push=false"], {}), ([], {"pushes": False})])
def test_without_a_push_what_follows_it_is_left_out(graph, settings, options):
    built = graph('look.add_upstream_node(steps["Pusher"]); return [look]', *settings, **options)
    assert list(built.nodes)[-4:] == LAST


def test_until_takes_any_step_and_the_rest_is_no_part_of_the_pipeline(graph):
    from tfx.dsl.compiler.compiler import Compiler

    ending = 'steps["Evaluator"].add_upstream_node(look); return [look]'
    assert list(graph(ending, until="look").nodes)[-1] == "Look"
    assert list(graph(ending, until="tuner").nodes)[-1] == "Transform"
    compiled = Compiler().compile(graph(ending, until="weights_exporter").pipeline)
    assert {node.pipeline_node.node_info.id for node in compiled.nodes[-2:]} == {"Trainer", "WeightsExporter"}
    assert "Did you mean Look?" in refusal(graph, ending, until="Loo")


@pytest.mark.parametrize(
    ("ending", "said"),
    [
        ("return None", "extend returns NoneType. Return a list of TFX components."),
        ('return [look.with_id("Trainer")]', "a step cannot be called 'Trainer'. Give it another name, with .with_id"),
        ('return [look.with_id("../up")]', "a step cannot be called '../up'"),
        ('return [look, Look(model=steps["Trainer"].outputs["model"])]', "a step cannot be called 'Look'"),
        ('steps["Pusher"].add_upstream_node(look); return []', "Pusher waits for Look. Return that from extend too."),
        ('steps["Transform"].add_upstream_node(look); return [look]', "these steps wait for each other: "),
        ('return [steps["Training"]]', "own.py, line 11: KeyError: 'Training' (graph.extend)"),
    ],
)
def test_a_wrong_extension_is_explained(graph, ending, said):
    assert said in refusal(graph, ending)


def test_a_channel_of_several_artifacts_is_refused():
    several = {"weights": [components.WeightsCsv(), components.WeightsCsv()]}
    assert "'weights' has 2 artifacts, and this step takes one" in refusal(StepExecutor().Do, several, {}, {})


def test_there_is_no_run_so_far_outside_a_step():
    assert "only inside a step" in refusal(run_so_far)
