"""The chart as Helm renders it, and the real daemon started with the rendered arguments."""

import base64
import socket
import ssl
import urllib.request

import grpc
import pytest
import yaml
from shipped import DEPLOY, need, rows_and_auc, run, send, serving, version

from support.certificates import self_signed
from support.daemon import BIN_DIR
from support.waiting import PATIENCE

CHART = DEPLOY / "helm/recmeter"
PROBES = ("startupProbe", "readinessProbe", "livenessProbe")
SERVING = b"\x08\x01"  # A HealthCheckResponse.


@pytest.fixture(autouse=True)
def _helm():
    need("helm")


class Release:
    def __init__(self, *settings, name="metrics"):
        text = run("helm", "template", name, CHART, *(f"--set={setting}" for setting in settings)).stdout
        self.objects = {item["kind"]: item for item in yaml.safe_load_all(text) if item}
        self.set = self.objects["StatefulSet"]["spec"]
        self.pod = self.set["template"]["spec"]
        (self.container,) = self.pod["containers"]

    def secret(self):
        secret = self.objects["Secret"]
        return {secret["metadata"]["name"]: {key: base64.b64decode(value) for key, value in secret["data"].items()}}

    def command(self, root, secrets, metrics_port=0):
        """The container's command, on loopback and with its volumes under `root`."""
        volumes = {volume["name"]: volume for volume in self.pod["volumes"]}
        for mount in self.container["volumeMounts"]:
            folder = root / mount["mountPath"][1:]
            folder.mkdir(parents=True, exist_ok=True)
            if source := volumes.get(mount["name"], {}).get("secret"):
                data = secrets[source["secretName"]]
                for item in source.get("items", [{"key": key, "path": key} for key in data]):
                    (folder / item["path"]).write_bytes(data[item["key"]])
        ports = {port["name"]: port["containerPort"] for port in self.container["ports"]}
        local = {f"0.0.0.0:{ports['grpc']}": "127.0.0.1:0", f"0.0.0.0:{ports['metrics']}": f"127.0.0.1:{metrics_port}"}
        flags = dict(argument.split("=") for argument in self.container["args"])
        assert [flags["--listen"], flags["--metrics-listen"]] == list(local)
        arguments = [f"{flag}={local.get(value, value)}".replace("=/", f"={root}/") for flag, value in flags.items()]
        return [BIN_DIR / self.container["command"][0], *arguments]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def scrape(url, token, tls=None):
    request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"})
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls))
    with opener.open(request, timeout=PATIENCE) as response:
        return response.read().decode()


@pytest.mark.parametrize("settings", ["gpu.count=1", "gpu.count=0,serviceMonitor.enabled=true,tls.existingSecret=tls"])
def test_lint(settings):
    run("helm", "lint", "--strict", CHART, "--set", settings)


def test_a_pod_is_probed_scraped_and_restarted(tmp_path):
    release = Release("gpu.count=0", "serviceMonitor.enabled=true", "extraArgs={--num-runtimes=2}")
    secrets, port = release.secret(), free_port()
    (tokens,) = secrets.values()
    (tmp_path / "token").write_bytes(tokens["recmeter_write_token"])
    (endpoint,) = release.objects["ServiceMonitor"]["spec"]["endpoints"]
    credentials = endpoint["authorization"]["credentials"]
    command = release.command(tmp_path, secrets, port)
    assert "--num-runtimes=2" in command
    assert [release.container[probe]["grpc"] for probe in PROBES] == [{"port": 50551}] * 3

    with serving(*command) as address:
        with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as kubelet:
            assert kubelet.unary_unary("/grpc.health.v1.Health/Check")(b"", timeout=PATIENCE) == SERVING
        assert "token" in send(BIN_DIR, address, code=1).stderr
        send(BIN_DIR, address, "--token-file", "token")
        url = f"{endpoint.get('scheme', 'http')}://127.0.0.1:{port}{endpoint['path']}"
        assert 'run="shipped"' in scrape(url, secrets[credentials["name"]][credentials["key"]].decode())
    with serving(*release.command(tmp_path, secrets)) as address:
        assert rows_and_auc(BIN_DIR, address, "--token-file", "token") == (4, 0.75)


def test_the_notes_give_the_list_of_all_replicas():
    notes = run("helm", "install", "m", CHART, "--dry-run=client", "--namespace=ml", "--set=replicas=2").stdout
    assert " RECMETER_SERVER=m-recmeter-0.m-recmeter.ml.svc:50551,m-recmeter-1.m-recmeter.ml.svc:50551\n" in notes


def test_with_tls_it_is_scraped_over_https(tmp_path):
    settings = ("gpu.count=0", "serviceMonitor.enabled=true", "tls.existingSecret=tls")
    release, port = Release(*settings), free_port()
    certificate, key = (file.read_bytes() for file in self_signed(tmp_path, "server"))
    secrets = release.secret() | {"tls": {"tls.crt": certificate, "tls.key": key, "ca.crt": certificate}}
    (endpoint,) = release.objects["ServiceMonitor"]["spec"]["endpoints"]
    assert (endpoint["scheme"], endpoint["tlsConfig"]["serverName"]) == (
        "https",
        "metrics-recmeter-0.metrics-recmeter.default.svc",
    )
    token, roots = (
        secrets[place["name"]][place["key"]].decode()
        for place in (endpoint["authorization"]["credentials"], endpoint["tlsConfig"]["ca"]["secret"])
    )
    with serving(*release.command(tmp_path, secrets, port)):
        url = f"https://127.0.0.1:{port}{endpoint['path']}"
        assert "recmeter_runs 0" in scrape(url, token, ssl.create_default_context(cadata=roots))
    own = Release(*settings, "serviceMonitor.tlsConfig.serverName=metrics.example")
    assert own.objects["ServiceMonitor"]["spec"]["endpoints"][0]["tlsConfig"] == {"serverName": "metrics.example"}


def test_existing_secrets_with_client_certificates(tmp_path):
    release = Release(
        "gpu.count=0", "tokens.existingSecret=mine", "tls.existingSecret=tls", "tls.requireClientCertificates=true"
    )
    assert "Secret" not in release.objects
    assert [release.container[probe]["tcpSocket"] for probe in PROBES] == [{"port": 50551}] * 3
    assert not any("grpc" in release.container[probe] for probe in PROBES)
    run(DEPLOY / "make-secrets.sh", "mine")
    server, client = self_signed(tmp_path, "server"), self_signed(tmp_path, "client")
    secrets = {
        "mine": {file.name: file.read_bytes() for file in (tmp_path / "mine").iterdir()},
        "tls": {"tls.crt": server[0].read_bytes(), "tls.key": server[1].read_bytes(), "ca.crt": client[0].read_bytes()},
    }
    anonymous = ["--token-file", "mine/recmeter_write_token", "--tls-ca", server[0]]
    known = [*anonymous, "--tls-cert", client[0], "--tls-key", client[1]]
    with serving(*release.command(tmp_path, secrets)) as address:
        send(BIN_DIR, address, *anonymous, code=3)
        send(BIN_DIR, address, *known)
        assert rows_and_auc(BIN_DIR, address, *known) == (4, 0.75)


@pytest.mark.parametrize(("count", "engine", "limits"), [(0, "cpu", {}), (2, "gpu", {"nvidia.com/gpu": 2})])
def test_gpus_decide_the_image_and_the_engine(count, engine, limits):
    container = Release(f"gpu.count={count}", "resources.limits.memory=8Gi").container
    assert container["resources"]["limits"] == {"memory": "8Gi", **limits}
    assert container["image"] == f"recmeter:{version()}-{engine}"
    assert f"--backend={engine}" in container["args"]


@pytest.mark.parametrize("name", ["recmeter", "a" * 53])
def test_each_replica_has_an_address_and_a_volume(name):
    release = Release("replicas=3", "serviceMonitor.enabled=true", "podLabels.team=ads", name=name)
    service = release.objects["Service"]
    assert release.set["replicas"] == 3
    assert release.set["serviceName"] == service["metadata"]["name"]
    assert len(release.objects["StatefulSet"]["metadata"]["name"]) <= 52
    assert service["spec"]["clusterIP"] == "None"
    pod_labels = release.set["template"]["metadata"]["labels"]
    assert (service["spec"]["selector"] | {"team": "ads"}).items() <= pod_labels.items()
    monitor = release.objects["ServiceMonitor"]["spec"]
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["endpoints"][0]["port"] in [port["name"] for port in service["spec"]["ports"]]
    (claim,) = release.set["volumeClaimTemplates"]
    mounts = {mount["name"]: mount["mountPath"] for mount in release.container["volumeMounts"]}
    assert f"--data-dir={mounts[claim['metadata']['name']]}" in release.container["args"]


@pytest.mark.parametrize(
    ("name", "service"),
    [("ads.v1.2", "ads-v1-2-recmeter"), ("1.2", "recmeter-1-2"), ("a" * 51 + ".b", "a" * 51)],
)
def test_any_release_gives_a_name_that_a_service_may_have(name, service):
    release = Release(name=name)
    assert release.objects["Service"]["metadata"]["name"] == release.set["serviceName"] == service
    assert release.objects["StatefulSet"]["metadata"]["name"] == service
    assert release.set["selector"]["matchLabels"]["app.kubernetes.io/instance"] == name


def test_recovery_is_given_its_time():
    release = Release("recoverySeconds=7201")
    probe = release.container["startupProbe"]
    assert probe["periodSeconds"] * probe["failureThreshold"] >= 7201
    assert release.pod["terminationGracePeriodSeconds"] >= 7201


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("replicaCount=2", "replicaCount"),
        ("gpu.count=-1", "count"),
        ("tls.requireClientCertificates=true", "needs tls.existingSecret"),
    ],
)
def test_bad_values_are_refused(setting, cause):
    assert cause in run("helm", "template", CHART, "--set", setting, code=1).stderr
