"""Whole runs in folders with glob signs in their names, and in a root that holds files of another store."""

import json
import os
from pathlib import Path

import pytest

from rowmill import pipeline
from support import PENGUINS, read_csv, rowmill_here, write

OWN = """
import tensorflow_transform as tft
from tfx import v1 as tfx

def preprocessing_fn(inputs):
    return {"island": tft.compute_and_apply_vocabulary(inputs["island"], vocab_filename="islands")}

def extend(steps):
    return [tfx.components.StatisticsGen(steps["ExampleGen"].outputs["examples"]).with_id("Stock")]
"""


@pytest.mark.slow
def test_every_command_works_among_glob_signs(tmp_path):
    def command(*arguments):
        return json.loads(rowmill_here(*arguments, "--root=r[2]\\?", "--json", cwd=here).stdout)

    here = write(tmp_path / "w[1]*" / "own.py", OWN).parent
    write(here / "da[t]a" / "p[0].csv", PENGUINS.read_text().replace("Adelie", "Ad\x1b[2Jelie"))
    own = ("features.preprocessing_fn=own.py", "graph.extend=own.py", "evaluate.tfma=true", "export.path=se[r]ve")
    settings = [f"--set={one}" for one in (*own, "train.epochs=1", "model.hidden=[4]", "evaluate.gates=warn")]
    run = command("run", "da[t]a/*.csv", "--label=species", *settings)
    assert run["paths"]["pushed"] == f"{here}/se[r]ve/1" and os.listdir(run["paths"]["tfma"])
    assert run["paths"]["Stock.statistics"].startswith(f"{here}/r[2]")
    assert Path(run["paths"]["Stock.statistics"], "Split-train", "FeatureStats.pb").stat().st_size > 1000
    assert command("reproduce", "latest")["identical"]
    assert command("lineage", "se[r]ve")["run_id"] == run["run_id"]
    assert command("gc", "--keep=0")["bytes"] and not os.path.exists(run["paths"]["examples"])
    assert len(read_csv(command("predict", "latest", "da[t]a", "-o", "o[1].csv")["path"])) == 344


def test_files_of_another_store_are_moved_and_a_wrong_column_stops_the_first_step(tmp_path):
    theirs = write(tmp_path / "p" / "ExampleGen" / "examples" / "1" / "theirs", "theirs")
    config = {"name": "p", "data": {"path": PENGUINS, "label": "sex"}, "evaluate": {"slices": "iland"}}
    with pytest.raises(pipeline.RowmillError, match="there is no column 'iland'"):
        pipeline.run(config, tmp_path)
    (aside,) = theirs.parent.parent.iterdir()
    assert aside.name.startswith("1.before-") and (aside / "theirs").read_text() == "theirs"
