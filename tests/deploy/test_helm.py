"""Installs the chart in a real control plane, and runs the pods that come of it."""

import contextlib
import itertools
import json
import os
from pathlib import Path

import pytest

from certificates import Authority
from cluster import Cluster, Kubelet, Namespace
from harness import BIN, PATIENCE_SECONDS, run, wait_until
from manual import SHELL, Guide
from sandbox import ADDRESS, Host, files_of, make_model, output
from stubs import ROOT

CHART = ROOT / "deploy/helm/tensorkeep"
IMAGE = {"image": {"repository": "registry.example/tensorkeep"}}
OPEN = IMAGE | {"auth": {"allowUnauthenticated": True}}
SIDECAR = {
    "name": "app",
    "image": "registry.example/app",
    "securityContext": {
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
    },
}
PROGRAMS = ("helm", "kubectl", "etcd", "kube-apiserver", "kube-controller-manager")

# What Kubernetes gives a user's own pods, beside a Service named tensorkeep.
SERVICE_LINKS = {
    "TENSORKEEP_PORT": "tcp://198.51.100.7:7450",
    "TENSORKEEP_PORT_7450_TCP_ADDR": "198.51.100.7",
    "TENSORKEEP_SERVICE_HOST": "198.51.100.7",
    "TENSORKEEP_SERVICE_PORT": "7450",
}
numbers = itertools.count()


@pytest.fixture(scope="module")
def cluster(program, tmp_path_factory):
    for name in PROGRAMS:
        program(name)
    with Host(tmp_path_factory.mktemp("cluster")) as host:
        cluster = Cluster(host)
        crd = Path(__file__).with_name("servicemonitor-crd.yaml")
        cluster.kubectl("apply", "-f", crd)
        yield cluster


@pytest.fixture
def space(cluster):
    return Namespace(cluster, f"team{next(numbers)}")


def make_claim(space, name):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": 1}}}
    metadata = {"name": name, "namespace": space.name}
    kind = {"apiVersion": "v1", "kind": "PersistentVolumeClaim"}
    space.cluster.apply(kind | {"metadata": metadata, "spec": spec})


def make_token(folder, name, *rights):
    """Adds one to folder/tokens.json, and returns the file of its secret."""
    create = [BIN / "tensorkeep", "token", "create", name, *rights]
    secret = output(run([*create, "--file", folder / "tokens.json"]))
    (folder / name).write_text(secret)
    return folder / name


def selects(labels, thing):
    return labels.items() <= thing["metadata"]["labels"].items()


def test_a_sidecar_shares_the_servers_gpu_through_a_claim(space):
    claims = [{"name": "gpu"}]
    values = OPEN | {
        "gpu": {"count": 1, "claimTemplate": "one-gpu"},
        "sidecars": [SIDECAR | {"resources": {"claims": claims}}],
    }
    space.helm("install", "tensorkeep", CHART, values=values)

    pod = space.pod("server")["spec"]
    (claim,) = pod["resourceClaims"]
    assert claim == {"name": "gpu", "resourceClaimTemplateName": "one-gpu"}
    server, sidecar = (container["resources"] for container in pod["containers"])
    assert server["claims"] == sidecar["claims"] == claims
    assert "nvidia.com/gpu" not in server["limits"]


def test_the_pod_is_admitted_where_a_looser_one_is_refused(space):
    values = OPEN | {
        "gpu": {"count": 2},
        "serviceMonitor": {"enabled": True, "labels": {"release": "007"}},
        "service": {"type": "LoadBalancer", "port": 443},
        "podLabels": {"tier": "true"},
        "nodeSelector": {"disk": "1e3"},
        "tolerations": [{"key": "gpu", "operator": "Exists"}],
        "sidecars": [SIDECAR],
        "extraVolumes": [{"name": "scratch", "emptyDir": {}}],
        "persistence": {"size": 5_000_000_000_000},
    }
    # The longest name that the chart allows.
    release = "tensorkeep-".ljust(52, "x")
    notes = space.helm("install", release, CHART, values=values)
    assert "WARNING: whoever reaches the server" in notes

    pod = space.pod("server")
    server = pod["spec"]["containers"][0]
    assert server["resources"]["limits"]["nvidia.com/gpu"] == "2"
    assert not pod["spec"]["enableServiceLinks"]
    assert not pod["spec"]["automountServiceAccountToken"]
    claim = space.get("pvc", f"data-{release}-0")
    assert claim["spec"]["resources"]["requests"] == {"storage": "5T"}

    services = space.get("services")["items"]
    assert all(selects(each["spec"]["selector"], pod) for each in services)
    policy = space.get("networkpolicy", release)["spec"]
    assert selects(policy["podSelector"]["matchLabels"], pod)
    monitor = space.get("servicemonitor", release)["spec"]
    (scraped,) = (s for s in services if selects(monitor["selector"]["matchLabels"], s))
    assert scraped["spec"]["clusterIP"] == "None"
    assert scraped["spec"]["ports"][0]["name"] == monitor["endpoints"][0]["port"]
    assert scraped["metadata"]["labels"][monitor["jobLabel"]] == "tensorkeep"

    server["securityContext"]["allowPrivilegeEscalation"] = True
    pod["metadata"] = {"name": "looser", "namespace": space.name}
    refusal = space.cluster.try_kubectl("create", "-f-", input=json.dumps(pod))
    assert 'violates PodSecurity "restricted' in refusal.stderr


def test_an_ingress_leads_to_the_hub_of_an_open_server(space):
    ingress = {"host": "models.example", "className": "nginx", "tlsSecret": "cert"}
    values = OPEN | {"http": {"enabled": True, "port": 80, "ingress": ingress}}
    notes = space.helm("install", "tensorkeep", CHART, values=values)
    assert f"HF_ENDPOINT=http://tensorkeep.{space.name}.svc:80" in notes

    (rule,) = space.get("ingress", "tensorkeep")["spec"]["rules"]
    backend = rule["http"]["paths"][0]["backend"]["service"]
    ports = space.get("service", backend["name"])["spec"]["ports"]
    (target,) = (
        p["targetPort"] for p in ports if p["port"] == backend["port"]["number"]
    )
    server = space.pod("server")["spec"]["containers"][0]
    (port,) = (p["containerPort"] for p in server["ports"] if p["name"] == target)
    assert f"--http-listen=0.0.0.0:{port}" in server["args"]
    (hosts,) = (a.split("=")[1] for a in server["args"] if a.startswith("--http-hosts"))
    assert {rule["host"], f"tensorkeep.{space.name}.svc"} <= set(hosts.split(","))
    policy = space.get("networkpolicy", "tensorkeep")["spec"]
    assert port in {each["ports"][0]["port"] for each in policy["ingress"]}


def test_replicas_are_admitted_with_their_autoscaler_and_budget(space):
    cluster = {"enabled": True, "catalog": {"secret": "db"}, "packs": "s3://b/p"}
    cluster |= {"replicas": 2, "caSecret": "ca", "s3": {"secret": "keys"}}
    space.helm("install", "tensorkeep", CHART, values=OPEN | {"cluster": cluster})
    wait_until(lambda: len(space.get("pods")["items"]) == 2, "both pods are admitted")
    pod = space.get("pods")["items"][0]
    assert not space.get("statefulsets,pvc,hpa")["items"]
    budget = space.get("pdb", "tensorkeep")["spec"]
    assert selects(budget["selector"]["matchLabels"], pod)
    service = space.get("service", "tensorkeep-replicas")["spec"]
    assert service["clusterIP"] == "None"
    assert selects(service["selector"], pod)
    assert space.get("networkpolicy", "tensorkeep")["spec"]["policyTypes"] == [
        "Ingress"
    ]

    # No pod becomes ready here, so the update must stop none.
    cluster |= {"diskCacheSize": "20Gi"}
    space.helm("upgrade", "tensorkeep", CHART, values=OPEN | {"cluster": cluster})
    wait_until(lambda: len(space.get("pods")["items"]) == 3, "a third pod is made")
    cluster |= {"autoscaling": {"maxReplicas": 9}}
    space.helm("upgrade", "tensorkeep", CHART, values=OPEN | {"cluster": cluster})
    scaler = space.get("hpa", "tensorkeep")["spec"]
    assert (scaler["minReplicas"], scaler["maxReplicas"]) == (2, 9)
    space.get(scaler["scaleTargetRef"]["kind"], scaler["scaleTargetRef"]["name"])


def test_an_upgrade_is_taken_and_an_uninstall_keeps_the_data(space, tmp_path):
    host, model = space.cluster.host, make_model(tmp_path / "model")
    space.helm("install", "store", CHART, values=OPEN)
    kubelet = Kubelet(space, space.pod("server"))
    with host.running(*kubelet.command("server")) as server:
        kubelet.await_probes(server)
        output(host.run(BIN / "tensorkeep", "push", model, "team/net"))

    # With every flag that the schema knows.
    flags = {
        "cacheSize": 1_500_000_000,
        "decodeMemory": "0.5GiB",
        "gpuCacheSize": "8Gi,cuda:1=20G",
        "maxStreams": 16,
        "maxConnections": 1_000_000,
        "defaultQuota": "2Ti",
        "diskReserve": 0,
        "grace": "1d12h",
        "tagGrace": "7d",
        "uploadLease": "90m",
        "collectInterval": "1m30s",
        "journalInterval": "2s",
        "scrubInterval": False,
        "compression": False,
        "scrubRate": "64M",
        "stallTimeout": "1500ms",
        "idleTimeout": "1h",
        "drainTimeout": "2m",
        "logFormat": "text",
        "logLevel": "debug",
    }
    schema = json.loads((CHART / "values.schema.json").read_text())
    assert flags.keys() == schema["properties"]["server"]["properties"].keys()
    values = OPEN | {"server": flags, "ipv6": True}
    space.helm("upgrade", "store", CHART, values=values)
    wait_until(
        lambda: space.pod("server")["spec"]["terminationGracePeriodSeconds"] == 135,
        "the pod is replaced",
    )
    kubelet = Kubelet(space, space.pod("server"))
    with host.running(*kubelet.command("server", SERVICE_LINKS)) as server:
        kubelet.await_probes(server, "[::1]")
        stats = json.loads(output(host.run(BIN / "tensorkeep", "stats", "--json")))
        assert stats["caches"][0]["budget_bytes"] == 1_500_000_000
        output(host.run(BIN / "tensorkeep", "pull", "team/net", tmp_path / "copy"))
    assert files_of(tmp_path / "copy") == files_of(model)

    space.helm("uninstall", "store")
    claim = space.get("pvc", "data-store-tensorkeep-0")["metadata"]
    assert not claim.keys() & {"deletionTimestamp", "ownerReferences"}


@pytest.mark.parametrize("security", ["tokens", "tokens and mutual TLS"])
def test_the_rendered_pods_serve_pull_back_up_and_restore(space, tmp_path, security):
    host, model = space.cluster.host, make_model(tmp_path / "model")
    ref = 'team/$(PATH) "é" #b $$'
    admin = make_token(tmp_path, "admin", "--admin", "*")
    space.set_secret("admin", {"token": admin})
    space.set_secret(
        "reader", {"token": make_token(tmp_path, "reader", "--read", "team")}
    )
    space.set_secret("tokens", {"tokens.json": tmp_path / "tokens.json"})
    make_claim(space, "backups")
    values = IMAGE | {
        "auth": {"tokensSecret": "tokens"},
        "tls": {"plaintext": True},
        "backup": {"schedule": "@yearly", "claim": "backups", "tokenSecret": "admin"},
        "pullExample": {"ref": ref, "tokenSecret": "reader"},
    }
    hosts = [f"DNS:tensorkeep.{space.name}.svc", f"IP:{ADDRESS}"]
    connection = ["--plaintext"]

    def set_identity(name, ca):
        identity = ca.issue(name, hosts)
        files = {"tls.crt": identity.cert, "tls.key": identity.key, "ca.crt": ca.cert}
        space.set_secret(name, files)
        return [f"--cert-file={identity.cert}", f"--key-file={identity.key}"]

    def cli(token, *args):
        flags = [f"--server={ADDRESS}:7450", f"--token-file={token}", *connection]
        return host.run(BIN / "tensorkeep", *flags, *args)

    def issue_certificates(authority):
        ca = Authority(tmp_path / authority)
        set_identity("server", ca)
        connection[:] = [f"--ca-file={ca.cert}", *set_identity("client", ca)]

    if "TLS" in security:
        issue_certificates("first")
        values["tls"] = {"secret": "server", "caSecret": "server"}
        values["auth"]["clientCaSecret"] = "client"
        values["backup"]["certSecret"] = values["pullExample"]["certSecret"] = "client"

    space.helm("install", "tensorkeep", CHART, values=values)
    kubelet = Kubelet(space, space.pod("server"))
    with host.running(*kubelet.command("server")) as server:
        kubelet.await_probes(server)
        output(cli(admin, "push", model, ref))
        assert "tensorkeep_calls_total" in host.get(kubelet.port("metrics"), "/metrics")

        # The same process follows its Secrets.
        late = make_token(tmp_path, "late", "--read", "team")
        assert "token" in cli(late, "resolve", ref).stderr
        space.set_secret("tokens", {"tokens.json": tmp_path / "tokens.json"})
        if "TLS" in security:
            issue_certificates("second")
        kubelet.sync_secrets()
        wait_until(lambda: cli(late, "resolve", ref).returncode == 0, "it reloads")

        puller = Kubelet(space, space.pod("pull-example"))
        patience = {"TENSORKEEP_TIMEOUT": f"{PATIENCE_SECONDS}s"}
        output(host.run(*puller.command("pull", SERVICE_LINKS | patience)))
        assert files_of(puller.volumes["model"]) == files_of(model)
        with host.running(*puller.command("app")) as app:
            host.wait_until(app, lambda: "config.json" in host.log(app), "it lists")

        space.kubectl("create", "job", "now", "--from=cronjob/tensorkeep-backup")
        backup = Kubelet(space, space.pod("backup"))
        output(host.run(*backup.command("backup")))

    space.helm("uninstall", "tensorkeep")
    space.kubectl("delete", "pods", "--all")
    restored = OPEN | {"persistence": {"existingClaim": "backups"}}
    space.helm("install", "restored", CHART, values=restored)
    kubelet = Kubelet(space, space.pod("server"))
    with host.running(*kubelet.command("server")) as server:
        kubelet.await_probes(server)
        output(host.run(BIN / "tensorkeep", "pull", ref, tmp_path / "copy"))
    assert files_of(tmp_path / "copy") == files_of(model)


def test_a_job_in_the_servers_place_recovers_its_catalog(space, tmp_path):
    host, model = space.cluster.host, make_model(tmp_path / "model")

    def switch(values):
        space.helm("upgrade", "--install", "tensorkeep", CHART, values=OPEN | values)

    @contextlib.contextmanager
    def serving():
        switch({})
        kubelet = Kubelet(space, space.pod("server"))
        with host.running(*kubelet.command("server")) as server:
            kubelet.await_probes(server)
            yield kubelet

    with serving() as kubelet:
        output(host.run(BIN / "tensorkeep", "push", model, "m"))
    (kubelet.volumes["data"] / "catalog.sqlite").unlink()
    space.kubectl("scale", "statefulset", "tensorkeep", "--replicas=0")
    space.kubectl("delete", "pods", "--all")

    switch({"recover": True, "sidecars": [SIDECAR]})
    job = space.pod("server")
    assert [each["name"] for each in job["spec"]["containers"]] == ["server"]
    output(host.run(*Kubelet(space, job).command("server")))
    space.kubectl("delete", "job", "tensorkeep")
    space.kubectl("delete", "pods", "--all")

    with serving():
        output(host.run(BIN / "tensorkeep", "pull", "m", tmp_path / "copy"))
    assert files_of(tmp_path / "copy") == files_of(model)


def test_the_guide_leads_to_a_pod_that_has_the_model(cluster, tmp_path):
    """Follows docs/guides/kubernetes.md."""
    host, model = cluster.host, make_model(tmp_path / "bert")
    (tmp_path / "deploy").symlink_to(ROOT / "deploy")
    env = cluster.env | {"IMAGE": "registry.example/tensorkeep"}
    env["PATH"] = f"{BIN}{os.pathsep}{env['PATH']}"

    def follow(heading):
        output(host.run(*SHELL, guide.take(heading), env=env, cwd=tmp_path))

    def may_read(token):
        flags = ["--ca-file=tls.crt", f"--token-file={token}"]
        result = host.run(BIN / "tensorkeep", *flags, "ls", cwd=tmp_path)
        return "team/bert" in result.stdout

    with Guide("kubernetes") as guide:
        follow("Make the credentials")
        follow("Install the chart")
        space = Namespace(cluster, "models")
        kubelet = Kubelet(space, space.pod("server"))
        # The pod shares the host's network, which stands in for the port-forward.
        with host.running(*kubelet.command("server")) as server:
            kubelet.await_probes(server)
            follow("Push a model")

            follow("Add a token for readers")
            assert not may_read("reader.token")
            kubelet.sync_secrets()
            wait_until(lambda: may_read("reader.token"), "the server has the token")

            follow("Pull the model into a pod")
            puller = Kubelet(space, space.pod("pull-example"))
            patience = {"TENSORKEEP_TIMEOUT": f"{PATIENCE_SECONDS}s"}
            output(host.run(*puller.command("pull", patience)))
    assert files_of(puller.volumes["model"]) == files_of(model)
