"""Runs the services of deploy/compose.yaml as Compose resolves them, with no engine."""

import json
import os
from pathlib import Path

import pytest
import yaml

from harness import BIN, ENV, run
from sandbox import Host, files_of, image_settings, make_model, output
from stubs import ROOT


@pytest.fixture(scope="module")
def services(program, tmp_path_factory):
    nowhere = tmp_path_factory.mktemp("docker")
    env = ENV | {"DOCKER_CONFIG": str(nowhere), "DOCKER_HOST": f"unix://{nowhere}/none"}
    command = [program("docker-compose"), "--file", ROOT / "deploy/compose.yaml"]
    return yaml.safe_load(output(run([*command, "config"], env=env)))["services"]


def command_of(host, services, name, entrypoint, env, user):
    mounts = []
    for volume in services[name]["volumes"]:
        source = Path(volume["source"])
        if volume["type"] == "volume":
            # An engine gives a new volume the owner of the image's folder.
            source = host.folder / source
            source.mkdir()
            os.chown(source, *map(int, user.split(":")))
        mounts.append((source, volume["target"], volume.get("read_only")))
    command = [entrypoint.name, *services[name]["command"]]
    return host.container(command, env, user, mounts, services, bin=entrypoint.parent)


def test_every_service_is_confined_and_published_on_loopback_only(services):
    assert services.keys() == {"tensorkeep", "prometheus"}
    for service in services.values():
        assert {port["host_ip"] for port in service["ports"]} == {"127.0.0.1"}
        assert service["read_only"]
        assert service["cap_drop"] == ["ALL"]
    assert Path(services["tensorkeep"]["build"]["context"]) == ROOT


def test_prometheus_scrapes_the_server_and_has_the_alerts(services, program, tmp_path):
    model = make_model(tmp_path / "model")
    prometheus = Path(program("prometheus")).resolve()
    promtool = Path(program("promtool")).resolve()
    with Host(tmp_path) as host:
        binary = BIN / "tensorkeep-server"
        store = command_of(host, services, "tensorkeep", binary, *image_settings())
        watch = command_of(host, services, "prometheus", prometheus, {}, "65534:65534")
        sandboxed = watch[: watch.index(prometheus.name)]
        config = "/etc/prometheus/prometheus.yml"
        report = output(host.run(*sandboxed, promtool.name, "check", "config", config))
        assert "1 rule files found" in report

        def versions():
            query = "/api/v1/query?query=tensorkeep_versions"
            answer = host.get(services["prometheus"]["ports"][0]["target"], query)
            series = json.loads(answer)["data"]["result"] if answer else []
            return [each["value"][1] for each in series]

        with host.running(*store) as server, host.running(*watch) as watcher:
            host.wait_for_page(server, 7451, "/readyz")
            port = services["tensorkeep"]["ports"][0]["target"]
            cli = [BIN / "tensorkeep", f"--server=127.0.0.1:{port}"]
            output(host.run(*cli, "push", model, "team/net"))
            output(host.run(*cli, "pull", "team/net", tmp_path / "copy"))
            hub = services["tensorkeep"]["ports"][1]["target"]
            assert json.loads(host.get(hub, "/api/models"))[0]["id"] == "team/net"
            host.wait_until(watcher, lambda: versions() == ["1"], "it is scraped")
    assert files_of(tmp_path / "copy") == files_of(model)
