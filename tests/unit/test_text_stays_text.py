"""No name, cell or path acts on the terminal, in a spreadsheet or in Kubeflow's YAML."""

import contextlib
import json
import os
import re
import sys

import pytest
import yaml

from rowmill.pipeline import load_config
from rowmill.pipeline.display import screen
from rowmill.pipeline.display.library_logs import diverted
from support import REPOSITORY, on_a_short_stack, read_csv, refusal, rowmill_here, write, write_rows

NAME = "a\x1b]0;title\x07\x9b2J\u202e\nerror: forged"


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["inspect", f"{NAME}.csv"], 0),
        (["init", f"{NAME}.csv", "--label=y", "-o", f"{NAME}.yaml"], 0),
        (["init", f"{NAME}.csv", "--label=absent"], 2),
        (["runs", "--root", NAME], 0),
        (["show", "latest", "--root", NAME], 2),
    ],
    ids=lambda given: given[0] if isinstance(given, list) else given,
)
def test_controls_are_shown_and_not_obeyed(tmp_path, arguments, status):
    write_rows(tmp_path / f"{NAME}.csv", [[NAME, "y"], *([NAME, row] for row in range(9))])
    done = rowmill_here(*arguments, status=status, cwd=tmp_path)
    printed = done.stdout + done.stderr
    assert "a\\x1b]0;title\\x07" in printed and not re.search("[\x1b\x07\x9b\u202e]|\nerror: forged", printed)


def test_the_libraries_logs_are_shown_as_text_too(tmp_path, capfd):
    with diverted(str(tmp_path / "log"), echo=True):
        os.write(1, b"\x1b[2J\xc3\xa9\n\xff")
    assert capfd.readouterr().err == "\\x1b[2Jé\n\\xff"


def test_a_rejected_row_is_no_formula(convert):
    done = convert("a,b\nx,1\n=cmd|calc!A1\n@SUM(1),2,3\ny,2\nz,3\n", max_bad_rows=2)
    assert [row["text"] for row in read_csv(done.report["paths"]["rejects"])] == ["'=cmd|calc!A1", "'@SUM(1),2,3"]


@pytest.mark.skipif(sys.version_info < (3, 11), reason="kfp needs Python 3.11")
def test_a_path_adds_nothing_to_a_pipeline_and_a_pipeline_replaces_only_its_like(tmp_path):
    from rowmill.pipeline.kubeflow.compiling import draft_pipeline, save_draft

    path = "/mnt/rowmill/a.csv\nforged: $(HOME)\u2028again: {{x}} #"
    config = load_config(REPOSITORY / "configs" / "kubeflow.yaml", [f"data.path={json.dumps(path)}"])
    draft = on_a_short_stack(draft_pipeline, config, ".")
    save_draft(draft, str(output := tmp_path / "pipeline.yaml"))
    spec, _ = yaml.safe_load_all(written := output.read_text())
    assert list(spec) == ["components", "deploymentSpec", "pipelineInfo", "root", "schemaVersion", "sdkVersion"]
    (steps,) = (one["dag"]["tasks"] for one in spec["components"].values() if "dag" in one)
    plan = steps["example-gen"]["inputs"]["parameters"]["plan"]["runtimeValue"]["constant"]
    assert json.loads(plan)["config"]["data"]["path"] == path and "$(HOME)" not in written

    save_draft(draft, str(output))
    assert output.read_text() == written
    for mine in (
        "a,b\n1,2\n",
        draft.text.decode(),
        written.replace("cpuRequest: 2", "cpuRequest: 8"),
        written + "# Mine.\n",
    ):
        assert "is not a pipeline as Rowmill wrote it" in refusal(save_draft, draft, str(write(output, mine)))
        assert output.read_text() == mine


def test_the_current_folder_is_left_off_only_at_the_start_of_a_path(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    with contextlib.closing(screen.Screen()) as terminal:
        terminal.result(None, [f"{tmp_path}/a /mnt{tmp_path}/b gs://c{tmp_path}/d"])
    assert capfd.readouterr().out == f"a /mnt{tmp_path}/b gs://c{tmp_path}/d\n"
