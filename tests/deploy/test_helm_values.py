"""What the chart makes of its values, with no cluster."""

import json
import re

import pytest
import yaml

from cluster import isolated_env
from harness import BIN, run
from sandbox import image_settings, output
from stubs import ROOT

CHART = ROOT / "deploy/helm/tensorkeep"
LEAST = ("--set=image.repository=registry.example:5000/tk", "--set=auth.tokensSecret=t")


@pytest.fixture
def helm(program, tmp_path):
    """`values` is YAML, as in a user's file."""

    def call(*args, values=""):
        command = [program("helm"), *args, "--values=-"]
        return run(command, env=isolated_env(tmp_path), input=values)

    return call


@pytest.fixture
def render(helm):
    def call(values, kind="StatefulSet"):
        text = output(helm("template", "store", CHART, *LEAST, values=values))
        (found,) = (d for d in yaml.safe_load_all(text) if d["kind"] == kind)
        return found["spec"]

    return call


def pod_of(stateful_set):
    return stateful_set["template"]["spec"]


def server_of(stateful_set):
    return pod_of(stateful_set)["containers"][0]


def test_lint(helm):
    everything = """
    tls: {secret: s, caSecret: s, serverName: store.example}
    serviceMonitor: {enabled: true}
    backup: {schedule: "*/5 * * * *", claim: c, tokenSecret: t}
    pullExample: {ref: a/b, tokenSecret: t}
    """
    for values in ("", everything):
        report = output(helm("lint", "--strict", CHART, *LEAST, values=values))
        assert "Fail" not in report


def test_the_defaults_say_all_that_is_missing(helm):
    result = helm("template", "store", CHART)
    assert result.returncode == 1
    assert "Set image.repository" in result.stderr
    assert "Set auth.tokensSecret or auth.clientCaSecret, or else" in result.stderr


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ("replicas: 2", "replicas"),
        ("server: {cachesize: 1Gi}", "cachesize"),
        ("server: {cacheSize: 500m}", "cacheSize"),
        ("server: {grace: 60}", "grace"),
        ("server: {maxStreams: 0}", "maxStreams"),
        ("server: {drainTimeout: null}", "drainTimeout"),
        ("server: {scrubInterval: true}", "scrubInterval"),
        ("image: {tag: 1.10}", "tag"),
        ("auth: {allowUnauthenticated: 'false'}", "allowUnauthenticated"),
        ("podLabels: {tier: 1}", "tier"),
        ("podLabels: {app.kubernetes.io/name: x}", "podLabels cannot set"),
        ("networkPolicy: {clients: [{}]}", "clients"),
        ("auth: {clientCaSecret: ca}", "need tls.secret"),
        ("fullnameOverride: 1st", "Set fullnameOverride"),
        (f"fullnameOverride: {'x' * 53}", "at most 52"),
        ("backup: {schedule: '@daily', tokenSecret: t}", "Set backup.claim"),
        ("pullExample: {ref: a/b}", "Set pullExample.tokenSecret"),
        ("pullExample: {ref: a/b, tokenSecret: t}", "or else tls.plaintext=true"),
        ("backup: {schedule: '@daily', claim: c, tokenSecret: t}", "in the clear"),
        ("http: {ingress: {host: a.example}}", "Set http.enabled=true"),
        ("http: {enabled: true, port: 7450}", "must differ"),
        ("gpu: {claimTemplate: one-gpu}", "Set gpu.count"),
        ("cluster: {enabled: true}", "Set cluster.catalog.secret and cluster.packs"),
        ("cluster: {packs: 's3://b'}", "Set cluster.enabled=true"),
        ("cluster: {autoscaling: {maxReplicas: 2}}", "cluster.replicas is above"),
        ("resources: {limits: {memory: 7G}}", "is 7G, but the server may use 8192Mi"),
        ("resources: {requests: {memory: 9Gi}, limits: {memory: 8Gi}}", "is above"),
    ],
)
def test_a_bad_value_is_named(helm, values, message):
    result = helm("template", "store", CHART, *LEAST, values=values)
    assert result.returncode == 1
    assert message in result.stderr


@pytest.mark.parametrize(
    ("values", "requested", "limit"),
    [
        ("", "3072Mi", "8192Mi"),
        ("resources: {requests: null}", "3072Mi", "8192Mi"),
        ("server: {cacheSize: 1.5TiB}", "1573888Mi", "1579008Mi"),
        ("server: {cacheSize: 68719476737}", "66561Mi", "71681Mi"),
        ("server: {cacheSize: 0, decodeMemory: 1G, maxStreams: 8}", "1024Mi", "2778Mi"),
        (
            "server: {cacheSize: 0, decodeMemory: 8Mi, maxStreams: 1}",
            "1024Mi",
            "1804Mi",
        ),
        ("gpu: {count: 2}", "4096Mi", "9216Mi"),
        ("resources: {requests: {memory: 16Gi}}", "16Gi", "16384Mi"),
        ("resources: {limits: {memory: 17179869184}}", "3072Mi", 17179869184),
    ],
)
def test_memory_follows_the_servers_budgets(render, values, requested, limit):
    resources = server_of(render(values))["resources"]
    assert resources["requests"]["memory"] == requested
    assert resources["limits"]["memory"] == limit


REPLICAS = "cluster: {enabled: true, catalog: {secret: db}, packs: 's3://b'}\n"


@pytest.mark.parametrize(
    ("values", "requested"),
    [
        ("", "15360Mi"),
        ("resources: {requests: {ephemeral-storage: 1Gi}}", "1Gi"),
        ("resources: {limits: {ephemeral-storage: 1Gi}}", None),
    ],
)
def test_a_replica_requests_the_disk_that_it_may_use(render, values, requested):
    replicas = render(REPLICAS + values, "Deployment")
    (data,) = (v for v in pod_of(replicas)["volumes"] if v["name"] == "data")
    assert data["emptyDir"] == {"sizeLimit": "15360Mi"}
    requests = server_of(replicas)["resources"]["requests"]
    assert requests.get("ephemeral-storage") == requested


@pytest.mark.parametrize(("gpus", "surge", "unavailable"), [(0, 1, 0), (1, 0, 1)])
def test_an_update_needs_no_spare_gpu(render, gpus, surge, unavailable):
    strategy = render(f"{REPLICAS}gpu: {{count: {gpus}}}", "Deployment")["strategy"]
    assert strategy["rollingUpdate"] == {
        "maxSurge": surge,
        "maxUnavailable": unavailable,
    }


@pytest.mark.parametrize(
    ("drain", "grace"), [("0s", 15), ("1h08m", 4095), ("1500ms", 17)]
)
def test_the_grace_period_follows_the_drain(render, drain, grace):
    pod = pod_of(render(f"server: {{drainTimeout: {drain}}}"))
    assert pod["terminationGracePeriodSeconds"] == grace


def test_large_numbers_and_odd_strings_arrive_as_written(render):
    odd = {"a": 'x: "y" #z\n{{ .Values }}', "b": "no", "c": "1e3", "d": "é"}
    values = yaml.safe_dump({"podAnnotations": odd}, default_style='"') + (
        "image: {tag: 20260101}\n"
        "server: {defaultQuota: 5000000000000, scrubInterval: off}\n"
        "tls: {secret: '0123'}\n"
        "persistence: {storageClass: ''}\n"
    )
    rendered = render(values)
    server = server_of(rendered)
    assert server["image"] == "registry.example:5000/tk:20260101"
    assert {"--default-quota=5000000000000", "--scrub-interval=off"} < {*server["args"]}
    assert rendered["template"]["metadata"]["annotations"] == odd
    sources = pod_of(rendered)["volumes"][0]["projected"]["sources"]
    assert [source["secret"]["name"] for source in sources] == ["t", "0123"]
    assert rendered["volumeClaimTemplates"][0]["spec"]["storageClassName"] == ""


def test_readers_are_trusted_with_gpus_only_on_request(render):
    assert "--trust-gpu-readers" not in server_of(render(""))["args"]
    trusting = render("auth: {trustGpuReaders: true}")
    assert "--trust-gpu-readers" in server_of(trusting)["args"]


def test_a_digest_outranks_the_tag(render):
    digest = "sha256:" + "0" * 64
    server = server_of(render(f"image: {{tag: x, digest: '{digest}'}}"))
    assert server["image"] == f"registry.example:5000/tk@{digest}"


def test_no_peers_means_nobody_but_the_charts_own_clients(render):
    closed = "networkPolicy: {clients: [], scrapers: []}\n"
    policy = render(closed, "NetworkPolicy")
    assert policy["policyTypes"] == ["Ingress", "Egress"]
    assert not policy["ingress"]
    assert "egress" not in policy

    values = closed + "backup: {schedule: '@daily', claim: c, tokenSecret: t}\n"
    values += "tls: {plaintext: true}"
    job = render(values, "CronJob")["jobTemplate"]["spec"]["template"]
    peer = {"podSelector": {"matchLabels": job["metadata"]["labels"]}}
    rule = {"ports": [{"port": 7450}], "from": [peer]}
    assert render(values, "NetworkPolicy")["ingress"] == [rule]


def test_the_chart_agrees_with_the_server_and_the_image(render):
    server = BIN / "tensorkeep-server"
    version = output(run([server, "--version"])).split()[-1]
    rendered = render("")
    assert server_of(rendered)["image"].endswith(f":{version}")
    user = "{runAsUser}:{runAsGroup}".format(**pod_of(rendered)["securityContext"])
    assert user == image_settings()[1]


def test_every_flag_of_the_server_can_be_set():
    text = output(run([BIN / "tensorkeep-server", "--help"]))
    flags = set(re.findall(r"^  --([-\w]+)", text, re.MULTILINE))
    for name in ("server.yaml", "_engines.tpl"):
        template = (CHART / "templates" / name).read_text()
        flags -= set(re.findall(r"- --([-\w]+)", template))
    schema = json.loads((CHART / "values.schema.json").read_text())
    for key in schema["properties"]["server"]["properties"]:
        flags.remove(re.sub("([A-Z])", r"-\1", key).lower())
    # The catalog's URL comes from a Secret, as a variable.
    assert flags == {"attach-socket", "catalog", "parent-pid", "version"}


@pytest.mark.parametrize("name", ["tensorkeep", "tensorkeep-server"])
def test_no_service_link_can_be_taken_for_a_setting(name):
    variables = re.findall(r"TENSORKEEP_\w+", output(run([BIN / name, "--help"])))
    assert variables
    assert not [v for v in variables if re.search(r"_(PORT|SERVICE_HOST)(_|$)", v)]
