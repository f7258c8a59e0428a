"""Copying a model into the folder of numbered versions, on a disk and in a bucket."""

import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from killing import killed_copies

import bucket
from rowmill.components.evaluator.unseen import end_of_data
from rowmill.components.formats.pushed import ManualPush, PushMarker, find_serving_version, version_folders
from rowmill.components.formats.training_history import TrainedSpan, TrainingHistory
from rowmill.components.pusher.backfill import why_backfill
from rowmill.components.pusher.step import finish_killed_pushes, push, push_again
from rowmill.components.storage import files
from rowmill.pipeline.running.recovery import discard_unfinished
from rowmill.pipeline.store.record import Run
from rowmill.pipeline.store.root import Store
from rowmill.pipeline.store.serving import pushed_models
from support import write

FILES = ("saved_model.pb", "variables/variables.index", "variables/variables.data")


def model(folder, name):
    """Each of its files holds its name."""
    for file in FILES:
        write(folder / name / file, name)
    return str(folder / name)


def contents(destination):
    """By version, what its model's files hold."""
    return {
        number: "".join(files.read(path).decode() for name, path in files.by_name(folder).items() if name in FILES)
        for number, folder in version_folders(str(destination)).items()
    }


@pytest.fixture
def in_bucket(tmp_path):
    yield f"ram://{tmp_path.name}/serving"
    bucket.Bucket(None).delete([f"ram://{tmp_path.name}/"])


@pytest.fixture(params=["disk", "bucket"])
def anywhere(request, tmp_path):
    return request.getfixturevalue("in_bucket") if request.param == "bucket" else str(tmp_path / "serving")


@pytest.fixture
def pushed(tmp_path):
    sources = {name: model(tmp_path / "models", name) for name in "abcd"}
    return lambda name, destination=str(tmp_path / "serving"): push(sources[name], PushMarker(model=name), destination)


def rolled_back(source, name, destination, withdrawn):
    decision = ManualPush(kind="rollback", run_id="r", time="t", withdrawn=list(withdrawn))
    version, is_new = push_again(source, PushMarker(model=name, decision=decision), destination)
    return version.number, is_new


def test_each_model_is_pushed_once_under_the_next_number(pushed, anywhere):
    assert [pushed(name, anywhere) for name in "abab"] == [(1, True), (2, True), (1, False), (2, False)]
    assert list(files.by_name(anywhere)) == [
        f"{at}/{name}" for at in (1, 2) for name in sorted([*FILES, PushMarker.FILE])
    ]
    assert contents(anywhere) == {1: "aaa", 2: "bbb"}


def test_versions_that_others_have_put_there_are_kept_and_counted(pushed, tmp_path):
    theirs = [write(tmp_path / "serving" / name / "saved_model.pb", "theirs") for name in ("9", "10", "old")]
    assert pushed_models(str(tmp_path / "serving")) == ["", ""]
    assert pushed("a") == (11, True) and [path.read_text() for path in theirs] == ["theirs"] * 3


@pytest.mark.parametrize("damaged", [*FILES[:2], PushMarker.FILE])
@pytest.mark.parametrize("damage", [os.remove, lambda path: write(path, "")], ids=["removed", "emptied"])
def test_a_damaged_copy_does_not_count_as_pushed(pushed, tmp_path, damaged, damage):
    pushed("a")
    damage(tmp_path / "serving" / "1" / damaged)
    assert pushed("a") == (2, True)


def test_a_push_does_not_undo_a_rollback_even_if_the_withdrawn_version_was_deleted(pushed, anywhere):
    pushed("a", anywhere), pushed("b", anywhere)
    assert [rolled_back(f"{anywhere}/1", "a", anywhere, "b") for _ in range(2)] == [(3, True), (3, False)]
    assert [pushed(name, anywhere) for name in "ab"] == [(3, False), (2, False)]
    files.remove(f"{anywhere}/2")
    assert pushed("b", anywhere) == (None, False) and contents(anywhere) == {1: "aaa", 3: "aaa"}
    assert pushed_models(anywhere) == ["a", "b", "a"] and find_serving_version(anywhere).decision.withdrawn == ["b"]


def test_models_that_are_pushed_at_once_get_a_number_each(pushed, anywhere):
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(pushed, "abcd", [anywhere] * 4))
    assert contents(anywhere) == {number: name * 3 for (number, _), name in zip(found, "abcd", strict=True)}
    assert len(contents(anywhere)) == 4 and len(files.walk(anywhere)) == 16
    assert [pushed(name, anywhere) for name in "abcd"] == [(number, False) for number, _ in found]


@pytest.mark.parametrize("moment", ["before the claim", "after the claim", "after the first file"])
def test_in_a_bucket_a_whole_push_may_come_between_any_two_steps_of_another(pushed, in_bucket, monkeypatch, moment):
    put, others = bucket.put, []

    def interrupted(url, content):
        is_due = not others and ("/1/" if "file" in moment else "/.claims/") in url
        others.extend([None] * is_due)
        if is_due and moment.startswith("before"):
            others.append(pushed("b", in_bucket))
        put(url, content)
        if is_due and moment.startswith("after"):
            others.append(pushed("b", in_bucket))

    monkeypatch.setattr(bucket, "put", interrupted)
    (own, _), (other, _) = pushed("a", in_bucket), others[1]
    assert contents(in_bucket) == {own: "aaa", other: "bbb"} and own != other


def test_in_a_bucket_a_slow_push_does_not_land_below_a_later_one(pushed, in_bucket, monkeypatch):
    def overtaken(url, content):
        put(f"{in_bucket}/5/saved_model.pb", b"theirs")
        put(url, content)

    put = bucket.put
    monkeypatch.setattr(bucket, "put", overtaken)
    assert pushed("a", in_bucket) == (6, True)


def test_in_a_bucket_two_that_claim_one_number_do_not_both_take_it(pushed, in_bucket, monkeypatch):
    put, together = bucket.put, threading.Barrier(2, timeout=60)
    claims = []

    def in_step(url, content):
        if is_first := "/.claims/" in url and len(claims) < 2:
            claims.append(url)
            together.wait()
        put(url, content)
        if is_first:
            together.wait()

    monkeypatch.setattr(bucket, "put", in_step)
    with ThreadPoolExecutor(2) as pool:
        (first, _), (second, _) = pool.map(pushed, "ab", [in_bucket] * 2)
    assert all("/.claims/1/" in url for url in claims)
    assert first != second and contents(in_bucket) == {first: "aaa", second: "bbb"}


def test_a_kill_at_any_moment_leaves_a_whole_version_or_none(pushed, tmp_path):
    pushed("a", str(tmp_path / "root" / "serving"))
    work = f"push({str(tmp_path / 'models' / 'b')!r}, PushMarker(model='b'), folder + '/serving')"
    setup = "from rowmill.components.pusher.step import PushMarker, push"
    copies = killed_copies(tmp_path / "root", tmp_path, setup, work)
    left = [contents(copy / "serving") for copy in copies]
    assert left[0] == {1: "aaa"} and left[-2] == {1: "aaa", 2: "bbb"} and len(copies) > 10
    assert all(one in (left[0], left[-1]) for one in left)
    for copy in copies:
        assert pushed("b", str(copy / "serving"))[0] == 2 and sorted(os.listdir(copy / "serving")) == ["1", "2"]


@pytest.mark.parametrize("by", ["the next push", "the end of the run"])
def test_in_a_bucket_the_graph_appears_last_and_a_killed_push_is_finished(pushed, in_bucket, monkeypatch, tmp_path, by):
    pushed("a", in_bucket)
    put, states = bucket.put, []

    def remembered(url, content):
        with bucket._lock:
            put(url, content)
            states.append({name: bucket.get(path) for name, path in files.by_name(in_bucket).items()})

    with monkeypatch.context() as patch:
        patch.setattr(bucket, "put", remembered)
        pushed("b", in_bucket)
    whole = [all(f"2/{name}" in state for name in FILES) for state in states]
    assert whole == ["2/saved_model.pb" in state for state in states] and whole[-2:] == [False, True]
    for at, state in enumerate(states):  # Each is what a kill would have left.
        destination = f"{in_bucket}{at}"
        for name, content in state.items():
            put(f"{destination}/{name}", content)
        assert find_serving_version(destination).model == "ab"[whole[at]]
        has_begun = f"2/{PushMarker.FILE}" in state
        expected = ["aaa", "bbb"] if has_begun else ["aaa"]
        if by == "the next push":
            pushed("c", destination)
            expected.append("ccc")
        else:
            run = Run("r1", "n", unfinished_step="Pusher", config={"export": {"path": destination}})
            discard_unfinished(run, Store(tmp_path))
        assert list(contents(destination).values()) == expected
        assert not has_begun or all(name[0].isdecimal() for name in files.by_name(destination))


def test_in_a_bucket_a_version_that_tf_serving_has_given_up_on_goes_and_its_number_is_not_used_again(
    pushed, in_bucket, monkeypatch
):
    def stalled(url, content):
        if url.endswith("/2/saved_model.pb"):
            left.update({name: bucket.get(path) for name, path in files.by_name(in_bucket).items()})
        put(url, content)

    pushed("a", in_bucket)
    put, left, destination = bucket.put, {}, f"{in_bucket}-killed"
    with monkeypatch.context() as patch:
        patch.setattr(bucket, "put", stalled)
        pushed("b", in_bucket)
    for name, content in left.items():
        bucket._times[put(f"{destination}/{name}", content)] -= 300
    assert list(version_folders(destination)) == [1, 2]
    finish_killed_pushes(destination)
    assert contents(destination) == {1: "aaa"} and files.subfolders(destination) == [".claims", "1"]
    assert pushed("b", destination) == (3, True) and contents(destination) == {1: "aaa", 3: "bbb"}


def test_in_a_bucket_the_draft_of_a_push_that_lost_its_number_is_not_published(pushed, in_bucket):
    files.write(f"{in_bucket}/.claims/1/.scratch-b", b"claimed")
    PushMarker(model="b").save(f"{in_bucket}/.scratch-b")
    files.write(f"{in_bucket}/.scratch-b/saved_model.pb", b"b")
    PushMarker(model="a").save(f"{in_bucket}/1")
    finish_killed_pushes(in_bucket)
    assert list(files.by_name(f"{in_bucket}/1")) == [PushMarker.FILE]


def test_in_a_bucket_a_push_that_fails_leaves_nothing(pushed, in_bucket, monkeypatch):
    def cut_short(url, content):
        if url.endswith("/1/saved_model.pb"):
            raise ConnectionError("The connection was lost")
        put(url, content)

    put = bucket.put
    monkeypatch.setattr(bucket, "put", cut_short)
    with pytest.raises(OSError, match="The connection was lost"):
        pushed("a", in_bucket)
    assert files.walk(in_bucket) == []


def test_the_serving_model_is_pushed_again_over_a_version_that_is_not_whole(pushed, tmp_path):
    destination = tmp_path / "serving"
    pushed("a"), pushed("b")
    shutil.rmtree(destination / "2" / "variables")
    assert find_serving_version(str(destination)).number == 1
    assert rolled_back(str(destination / "1"), "a", str(destination), "") == (3, True)


def ending(name="", number=0, day="", **ends):
    return TrainingHistory(spans=[TrainedSpan(name, number, day, "sha", "rule")], ends=ends)


MARCH_4, MARCH_6 = ending("03-04", 20516, "2026-03-04"), ending("03-06", 20518, "2026-03-06")


@pytest.mark.parametrize(
    ("candidate", "serving", "said"),
    [
        (MARCH_4, MARCH_6, "Its window ends at 03-04, and the serving model's at 03-06."),
        (MARCH_6, MARCH_4, ""),
        (ending("a-03-06", 20518, "2026-03-06"), ending("b-03-06", 20518, "2026-03-06"), ""),
        (ending("span-9", 9), ending("span-10", 10), "Its window ends at span-9, and the serving model's at span-10."),
        (ending("span-9", 9), MARCH_6, ""),
        (ending(), MARCH_6, ""),
        (MARCH_4, None, ""),
        (ending(placed=5), ending(placed=6), "Its data ends at an earlier 'placed' than the serving model's."),
        (ending(placed=6), ending(placed=6), ""),
        (ending(placed=5), ending(shipped=6), ""),
    ],
)
def test_a_backfill_is_a_model_whose_data_ends_first(candidate, serving, said):
    assert why_backfill(candidate, serving) == said


def test_a_model_that_yields_to_the_serving_version_is_not_pushed(tmp_path, anywhere):
    def pushed(name, experience):
        def yields_to(version):
            return why_backfill(experience, version.mark.experience)

        return push(model(tmp_path, name), PushMarker(model=name, experience=experience), anywhere, yields_to)

    assert [pushed("a", MARCH_4), pushed("b", MARCH_6), pushed("c", MARCH_4)] == [(1, True), (2, True), (None, False)]
    assert pushed("a", MARCH_4) == (1, False) and contents(anywhere) == {1: "aaa", 2: "bbb"}


def test_a_mistyped_year_is_not_where_the_data_ends():
    days = np.repeat(np.arange(100.0, 130), 10)
    assert end_of_data(days[:-15], newest=129) == 129
    assert end_of_data(np.append(days, 9_000), newest=9_000) == end_of_data(days, newest=9_000) == 129
