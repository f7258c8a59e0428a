"""Every promised name is still there, or the changelog gives its upgrade step."""

import pytest

import surface
from rowmill.components.formats.upgrade import RETIRED_KEYS
from storing import RELEASES, call
from support import REPOSITORY, program

CHANGELOG = """
## 0.3.0

### Changed

- `train.epochs` is 5 by default.

### Removed

- `data.cut`: remove it.
- `rowmill gc --keep`: give `--older-than`. The same goes for train.seed.
- `rowmill.components.trainer.component.Trainer`
"""


def assert_kept(listed, today):
    gone = surface.without_upgrade_step(listed - today, surface.CHANGELOG.read_text())
    assert not gone, 'Bring these back, or give the upgrade step under "Removed" in CHANGELOG.md.'
    assert not surface.promised(today) - listed, "Run `make surface`."


def test_commands_flags_config_keys_and_python_names():
    listed = {name for name in surface.listed() if surface.kind_of(name) not in surface.FROM_A_RUN}
    assert_kept(listed, surface.declared())


@pytest.mark.slow
@pytest.mark.ci
def test_json_fields_signatures_and_the_names_in_a_root(tmp_path):
    listed = {name for name in surface.listed() if surface.kind_of(name) in surface.FROM_A_RUN}
    assert_kept(listed, surface.from_a_run(tmp_path))


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES[1:])  # The first had no list. The second's holds its names.
def test_no_name_that_a_release_promised_was_struck_from_the_list(release, tmp_path):
    archive = call(program("git"), "archive", release, "README.md", "docs", "tests/release", cwd=REPOSITORY)
    call("tar", "-x", cwd=tmp_path, input=archive)
    names = (tmp_path / "tests" / "release" / "surface.txt").read_text().splitlines()
    struck = surface.promised(names, tmp_path) - surface.listed()
    assert not surface.without_upgrade_step(struck, surface.CHANGELOG.read_text())


def test_only_an_entry_under_removed_lets_a_name_go():
    excused = {"key data.cut", "choice data.cut rows", "flag rowmill gc --keep"}
    owed = {
        "key train.epochs",  # Under another heading.
        "key train.seed",  # Not in backticks.
        "key data.cu",
        "flag rowmill predict --keep",
        "class rowmill.components.trainer.component.Trainer",  # Stores hold it.
    }
    assert surface.without_upgrade_step(excused | owed, CHANGELOG) == owed


def test_the_check_fails_for_a_name_that_went_and_for_one_that_is_not_listed():
    with pytest.raises(AssertionError, match="upgrade step"):
        assert_kept({"key train.epochs"}, set())
    with pytest.raises(AssertionError, match="make surface"):
        assert_kept(set(), {"key train.epochs"})


def test_only_what_the_manual_shows_is_promised():
    shown = {"json run .paths.weights", "json predict .rows", "flag rowmill run --no-cache"}
    hidden = {"json run .training.steps_per_call", "json predict .steps", "flag rowmill run --unheard-of"}
    assert surface.promised(shown | hidden) == shown


def test_the_changelog_has_every_retired_key():
    keys = {f"key {key}" for key in RETIRED_KEYS}
    assert not surface.without_upgrade_step(keys, surface.CHANGELOG.read_text())
