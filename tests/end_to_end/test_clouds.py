"""Data in SeaweedFS's S3 and in the GCS emulator, and a root in each, behind a proxy that fails now and then."""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import proxy
import pytest

import cluster
from support import PENGUINS, REPOSITORY, conda_program, program, rowmill, write

pytestmark = pytest.mark.slow
PLAIN = {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "GOOGLE_"))}
PLAIN |= {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}
LINEAR = "--label=y", "--set=model.type=linear", "--set=train={epochs: 1, cache: false}", "--json"
LINEAR += ("--set=evaluate.gates=warn",)  # One epoch does not beat the baseline.


def installed(folder, *packages):
    install = [program("uv"), "pip", "install", "-q", "--python", sys.executable, "--target", folder / "packages"]
    subprocess.run([*install, *packages], check=True)
    return {"PYTHONPATH": str(folder / "packages")}


def s3(folder, port):
    ports = [
        f"-{part}.port{kind}={cluster.free_port()}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")
    ]
    command = [conda_program("weed", "seaweedfs=4.18"), "server", "-s3", "-ip=127.0.0.1", "-master.telemetry=false"]
    command += [*ports, f"-s3.port={port}", f"-s3.port.grpc={cluster.free_port()}", "-s3.port.iceberg=0"]
    pins = REPOSITORY / "constraints" / "python{}.{}.txt".format(*sys.version_info)
    keys = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}
    command += [f"-dir={folder}", "-master.volumeSizeLimitMB=256", "-volume.max=64"]
    return command, keys, keys | installed(folder, "-c", pins, "boto3")


def gs(folder, port):
    command = [sys.executable, "-m", "gcp_storage_emulator", "start", "--host=127.0.0.1", f"--port={port}"]
    packages = installed(folder, "gcp-storage-emulator", "setuptools<80")
    return [*command, "--in-memory", "--default-bucket=rows"], packages, {}


@pytest.fixture(scope="module", params=[s3, gs])
def cloud(request, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("cloud"), cluster.free_port()
    command, for_server, for_client = request.param(folder, port)
    with cluster.serving(command, port, folder / "log", PLAIN | for_server), proxy.in_front_of(port) as front:
        environment = PLAIN | for_client | {"AWS_ENDPOINT_URL": front.url, "STORAGE_EMULATOR_HOST": front.url}
        if request.param is s3:
            making = "import boto3; bucket = boto3.resource('s3').create_bucket(Bucket='rows')"
            making += "; bucket.put_object(Key='first', Body=bytes(10 << 20)).delete()"  # It may take two attempts.
            subprocess.run([sys.executable, "-c", making], env=environment, check=True)
        yield SimpleNamespace(url=f"{request.param.__name__}://rows", proxy=front, environment=environment)


def with_files(cloud, code):
    source = f"from rowmill.components.storage import files; url = {cloud.url!r}; {code}"
    done = subprocess.run([sys.executable, "-c", source], env=cloud.environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def weights_of(data, root, environment=PLAIN):
    run = json.loads(rowmill("run", data, *LINEAR, "--root", root, env=environment).stdout)
    return Path(run["paths"]["weights"]).read_bytes()


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    """About 60 MB."""
    values, folder = np.random.default_rng(0).normal(size=(300_000, 21)), tmp_path_factory.mktemp("local")
    values[:, -1] += values[:, 0]
    np.savetxt(folder / "rows.csv", values, "%.6f", ",", header=",".join("abcdefghijklmnopqrsty"), comments="")
    return SimpleNamespace(path=folder / "rows.csv", weights=weights_of(folder / "rows.csv", folder / "root"))


@pytest.mark.ci
def test_a_run_downloads_its_input_once_and_outlasts_faults(cloud, local, tmp_path):
    with_files(cloud, f"files.copy({str(local.path)!r}, url + '/in/rows.csv')")
    cloud.proxy.downloaded, cloud.proxy.is_faulty = 0, True
    assert weights_of(f"{cloud.url}/in/rows.csv", tmp_path, cloud.environment) == local.weights
    cloud.proxy.is_faulty = False
    print(cloud.url, cloud.proxy.downloaded / local.path.stat().st_size, cloud.proxy.faults)
    assert 1 <= cloud.proxy.downloaded / local.path.stat().st_size <= 1.3
    assert all(cloud.proxy.faults[fault] for fault in proxy.FAULTS.values())


@pytest.mark.ci
def test_names_with_brackets_are_deleted_and_their_look_alikes_stay(cloud):
    writing = "[files.write(f'{url}/odd/{name}', b'x') for name in ('a[1]', 'a1', 'b[2]/c[3]', 'b2/c3')]"
    removing = "files.remove(url + '/odd/a[1]'); files.remove(url + '/odd/b[2]')"
    assert with_files(cloud, f"{writing}; {removing}; print(*files.by_name(url + '/odd'))") == "a1 b2/c3"


@pytest.mark.ci
def test_a_folders_own_folders_are_listed(cloud):
    writing = "[files.write(f'{url}/pushed/{name}', b'x') for name in ('1/a/b', '1/c', '20/d', '3')]"
    listing = "files.subfolders(url + '/pushed'), files.subfolders(url + '/push')"
    assert with_files(cloud, f"{writing}; print({listing})") == "['1', '20'] []"


@pytest.mark.ci
def test_a_copy_of_10_mib_takes_a_few_requests(cloud, tmp_path):
    content = os.urandom(10 << 20)
    places = [str(write(tmp_path / "a", content)), f"{cloud.url}/copied/b", f"{cloud.url}/copied/c", f"{tmp_path}/d"]
    cloud.proxy.faults.clear()
    cloud.proxy.downloaded = 0
    with_files(cloud, f"list(map(files.copy, {places[:-1]}, {places[1:]}))")
    requests = {"s3://rows": 6, "gs://rows": 7}  # Google's later clients also ask once about the bucket.
    assert cloud.proxy.faults.total() <= requests[cloud.url] and cloud.proxy.downloaded < 11 << 20
    assert (tmp_path / "d").read_bytes() == content


@pytest.mark.ci
def test_files_of_any_size_are_uploaded_and_a_refusal_names_the_url(cloud):
    code = """if True:
        import os, pytest
        for size in (0, 1, 40 << 20):
            content = os.urandom(size)
            with files.writer(url + "/sized") as file:
                for start in range(0, size, 1 << 20):
                    file.write(content[start : start + (1 << 20)])
            assert files.read(url + "/sized") == content
        with pytest.raises(OSError) as caught:
            files.write(url + "_NO!/a", b"x")
        print(*caught.value.exception_details)
        from apache_beam.io.filesystems import FileSystems
        print(type(FileSystems.get_filesystem(url)).__module__.partition(".")[0])"""
    assert with_files(cloud, f"exec({code!r})").split() == [f"{cloud.url}_NO!/a", "apache_beam"]


@pytest.mark.ci
def test_an_upload_that_is_given_up_leaves_what_was_there(cloud):
    code = """if True:
        import contextlib, gc
        files.write(url + "/kept", b"whole")
        for size in (1, 17 << 20):
            with contextlib.suppress(KeyboardInterrupt), files.writer(url + "/kept") as file:
                file.write(bytes(size))
                file.write(bytes(size // 100))
                raise KeyboardInterrupt
        del file
        gc.collect()
        print(files.read(url + "/kept").decode())
        if url.startswith("s3"):
            import boto3
            assert not boto3.client("s3").list_multipart_uploads(Bucket="rows").get("Uploads")"""
    assert with_files(cloud, f"exec({code!r})") == "whole"


def test_tensorflow_opens_nothing_in_a_bucket_and_a_pushed_version_loads_without_its_weights(cloud, tmp_path):
    """TensorFlow's client for GCS would take 64 MiB for each open file. It cannot reach these servers."""
    code = f"""if True:
        from rowmill import pipeline
        from rowmill.components.inference.served import ServedModel
        from rowmill.components.storage import staging
        staging.has_room_for = lambda _: False
        config = {{"data": {{"path": {str(PENGUINS)!r}, "label": "species"}}, "evaluate": {{"gates": "warn"}}}}
        config |= {{"model": {{"type": "linear"}}, "train": {{"epochs": 1, "cache": False}}}}
        run = pipeline.run(config | {{"metadata": {{"path": {str(tmp_path / "store")!r}}}}}, url + "/small")
        copied, copy = [], files.copy
        files.copy = lambda source, target: (copied.append(source), copy(source, target))
        ServedModel(run.paths["pushed"]).loaded
        assert files.is_file(run.paths["pushed"] + "/weights/weights.csv")
        print(run.status, *copied)"""
    said = with_files(cloud, f"exec({code!r}, globals())")
    assert "succeeded" in said and "/1/saved_model.pb" in said and "/weights/" not in said


only_s3 = pytest.mark.parametrize("cloud", [s3], indirect=True)
# A stock component that loads the model with TensorFlow, and one that copies it with TFX's `fileio`.
STOCK = """
from tfx import v1 as tfx

def extend(steps):
    model, examples = steps["Trainer"].outputs["model"], steps["ExampleGen"].outputs["examples"]
    place = tfx.proto.PushDestination(filesystem={"base_directory": "s3://rows/theirs"})
    spec = tfx.proto.ModelSpec(model_signature_name=["serving_bulk"])
    return [
        tfx.components.Pusher(model, push_destination=place).with_id("TheirPusher"),
        tfx.components.BulkInferrer(examples, model, model_spec=spec),
    ]
"""


@only_s3
def test_every_step_and_command_works_with_a_root_in_s3(cloud, tmp_path):
    def command(*arguments, root="s3://rows/root"):
        environment = cloud.environment | {"TMPDIR": str(temporary)}
        return json.loads(rowmill(*arguments, "--root", root, "--json", env=environment, cwd=tmp_path).stdout)

    (temporary := tmp_path / "temporary").mkdir()
    settings = ["--label=species", "--set=train={epochs: 8, tuner: {trials: 2}}", "--set=evaluate.tfma=true"]
    remote = [*settings, "--set=metadata.path=store.sqlite", f"--set=graph.extend={write(tmp_path / 'own.py', STOCK)}"]
    local = command("run", PENGUINS, *settings, root="root")
    cloud.proxy.is_faulty = True
    run = command("run", PENGUINS, *remote)
    cloud.proxy.is_faulty = False

    assert run["status"] == "succeeded" and all(path.startswith("s3://rows/root/") for path in run["paths"].values())
    for output in ("examples", "transform_graph", "model", "weights"):
        assert run["outputs"][output]["content_hash"] == local["outputs"][output]["content_hash"]
    assert run["metrics"] == local["metrics"]
    stored = with_files(cloud, "print(*files.walk(url))")
    assert all(part in stored for part in ("/theirs/", ".tfevents.", "/prediction_logs-", "/eval_config.json"))

    command("predict", "serving", PENGUINS, "-o", "remote.csv")
    command("predict", "serving", PENGUINS, "-o", "local.csv", root="root")
    assert (tmp_path / "remote.csv").read_bytes() == (tmp_path / "local.csv").read_bytes()
    assert all(step["cached"] for step in command("run", PENGUINS, *remote)["steps"])
    assert command("reproduce", "latest")["identical"]
    assert command("gc", "--keep=0")["freed"]
    assert not list(temporary.glob("rowmill-*"))


@only_s3
def test_rows_that_the_disk_has_no_room_for_stay_in_s3_and_give_the_same_weights(cloud, local, tmp_path):
    full = "import shutil, types; shutil.disk_usage = lambda _: types.SimpleNamespace(free=10 << 20)"
    source = f"{full}; from rowmill.pipeline.cli import main; main()"
    settings = [*LINEAR, f"--set=metadata.path={tmp_path / 'store.sqlite'}", "--root=s3://rows/large"]
    cloud.proxy.is_faulty = True
    command = [sys.executable, "-c", source, "run", local.path, *settings]
    done = subprocess.run(command, env=cloud.environment, capture_output=True, text=True)
    cloud.proxy.is_faulty = False
    assert done.returncode == 0 and "each epoch downloads them again" in done.stderr, done.stderr
    with_files(cloud, f"files.copy({json.loads(done.stdout)['paths']['weights']!r}, {str(tmp_path / 'weights')!r})")
    assert (tmp_path / "weights").read_bytes() == local.weights


@only_s3
def test_beams_general_aws_arguments_reach_s3_and_its_own_override_them(cloud):
    code = """if True:
        from rowmill.components.storage.file_systems import file_system_for
        for own in ([], ["--s3_region_name=venus"]):
            files.configure(["--aws_region_name=mars", *own])
            print(file_system_for(url)._client.meta.region_name)"""
    assert with_files(cloud, f"exec({code!r})").split() == ["mars", "venus"]


@only_s3
def test_an_object_that_is_replaced_while_it_is_read_is_not_spliced(cloud):
    reading = "files.write(path := url + '/spliced', bytes(10**6)); (file := files.reader(path)).read(10)"
    with pytest.raises(AssertionError, match="spliced changed while it was read"):
        with_files(cloud, f"{reading}; files.write(path, b'x' * 10**6); file.read()")
