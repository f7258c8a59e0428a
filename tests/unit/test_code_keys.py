"""A step's cache key covers the code that it may run, and no other."""

import subprocess
import sys

import pytest

from rowmill import components
from rowmill.components.executors.code import find_step_code
from rowmill.pipeline.config.steps import STEPS


def code(step):
    return find_step_code(getattr(components, step).__module__)


@pytest.mark.parametrize(
    ("path", "steps"),
    [
        ("trainer/networks/building.py", {"Tuner", "Trainer"}),
        ("transform/graph/builtin.py", {"Transform"}),
        ("example_gen/splits.py", {"ExampleGen"}),
        ("tables/csv/reader.py", {"ExampleGen"}),
        ("preprocessing/labels.py", {"Transform", "Trainer", "Evaluator"}),
        ("storage/files.py", set(STEPS)),
    ],
)
def test_an_edit_reaches_the_steps_that_import_it(path, steps):
    assert {step for step in STEPS if path in code(step).files} == steps


def test_converting_depends_on_no_library_of_training():
    assert {"pyarrow", "chardet"} <= code("ExampleGen").libraries
    assert not {"tensorflow", "keras"} & code("ExampleGen").libraries and "keras" in code("Trainer").libraries


def test_every_module_that_a_conversion_loads_is_covered(tmp_path):
    script = (
        "import sys; from rowmill.components.example_gen import conversion, options; "
        "open('a.csv', 'wb').write('a,b\\nМосква,1\\n'.encode('cp1251')); "
        "request = conversion.ConversionRequest(options.DataOptions(path='a.csv'), options.SplitOptions(train=1)); "
        "conversion.convert_files(request, 'out'); "
        "[print(one.__file__) for name, one in sys.modules.items() if name.startswith('rowmill.components.')]"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("components/")[2] for line in done.stdout.splitlines()}
    assert "tables/csv/reader.py" in loaded and loaded <= set(code("ExampleGen").files)
