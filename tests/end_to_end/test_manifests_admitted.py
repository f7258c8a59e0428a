"""configs/kubernetes, applied to a real API server in a namespace that enforces the `restricted` level."""

import ssl
import subprocess
import time

import httpx
import pytest
import yaml

import cluster
from support import REPOSITORY, conda_program, write

pytestmark = [pytest.mark.slow, pytest.mark.ci]
PACKAGES = "kubernetes-server=1.34", "etcd=3.4"
MANIFESTS = [
    one for path in (REPOSITORY / "configs/kubernetes").iterdir() for one in yaml.safe_load_all(path.read_text())
]


@pytest.fixture(scope="module")
def create(tmp_path_factory):
    """Posts an object to that namespace. No pod runs there, but each is admitted or refused."""
    folder, (data, peer, port) = tmp_path_factory.mktemp("kubernetes"), (cluster.free_port() for _ in range(3))
    subprocess.run(["openssl", "genrsa", "-out", key := folder / "accounts.key", "2048"], check=True)
    etcd = [conda_program("etcd", *PACKAGES), f"--listen-peer-urls=http://127.0.0.1:{peer}"]
    etcd += [f"--{flag}-client-urls=http://127.0.0.1:{data}" for flag in ("listen", "advertise")]
    server = [
        conda_program("kube-apiserver", *PACKAGES),
        *(f"--etcd-servers=http://127.0.0.1:{data}", f"--cert-dir={folder}", f"--secure-port={port}"),
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"),
        f"--token-auth-file={write(folder / 'tokens', 'test,test,1,system:masters')}",
        *(f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"),
        *("--service-account-issuer=test", "--service-cluster-ip-range=10.0.0.0/24"),
    ]
    with cluster.serving(etcd, data, folder / "etcd.log"), cluster.serving(server, port, folder / "server.log"):
        trusted = ssl.create_default_context(cafile=folder / "apiserver.crt")
        settings = {"headers": {"Authorization": "Bearer test"}, "verify": trusted, "trust_env": False, "timeout": 60}
        with httpx.Client(base_url=f"https://127.0.0.1:{port}", **settings) as client:
            deadline = time.monotonic() + 120
            while client.get("/readyz").is_error:
                assert time.monotonic() < deadline, (folder / "server.log").read_text()
                time.sleep(0.2)

            def post(document):
                version, kinds = document["apiVersion"], document["kind"].lower() + "s"
                path = f"/{'apis' if '/' in version else 'api'}/{version}/namespaces/team/{kinds}"
                return client.post(path, json=document, params={"fieldValidation": "Strict"})

            labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
            client.post("/api/v1/namespaces", json={"metadata": {"name": "team", "labels": labels}}).raise_for_status()
            post({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}}).raise_for_status()
            yield post


def pod_of(workload):
    """As its controller would make it."""
    template, claims = workload["spec"]["template"], workload["spec"].get("volumeClaimTemplates", [])
    names = [claim["metadata"]["name"] for claim in claims]
    volumes = [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in names]
    metadata = template["metadata"] | {"generateName": "pod-"}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"volumes": volumes} | template["spec"]}


@pytest.mark.parametrize("manifest", MANIFESTS, ids=lambda one: f"{one['kind']}-{one['metadata']['name']}")
def test_it_is_accepted_and_its_pod_is_admitted(create, manifest):
    made = create(manifest)
    assert made.status_code == 201 and "warning" not in made.headers, (made.text, made.headers)
    if "template" in manifest["spec"]:
        pod = pod_of(manifest)
        assert create(pod).status_code == 201
        del pod["spec"]["securityContext"]
        assert "violates PodSecurity" in create(pod).text
