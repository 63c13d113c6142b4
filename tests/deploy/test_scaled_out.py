"""Starts replicas with the settings that the chart and Compose give them."""

import yaml

import calls
from cluster import isolated_env
from harness import ENV, run
from samples import MIB, noise
from sandbox import output
from stubs import ROOT

# A test's servers listen on loopback, and have folders of their own.
OWN_FLAGS = ("--data-dir=", "--listen=", "--metrics-listen=", "--http-listen=")


def check_two_replicas(start_server, args, env):
    flags = [arg for arg in args if not arg.startswith(OWN_FLAGS)]
    first, second = (start_server(*flags, env=env) for _ in range(2))
    files = {"f": noise(MIB)}
    calls.upload(first.stub, "m", files)
    assert calls.read_files(second.stub, "m") == files


def test_the_charts_replicas_share_a_store(engines, program, start_server, tmp_path):
    postgres, minio = engines
    database, keys = postgres.new_database(), minio.variables()
    secrets = {"db": {"uri": postgres.url(database, database)}, "keys": keys}
    values = f"""
    image: {{repository: registry.example/tk}}
    auth: {{allowUnauthenticated: true}}
    cluster:
      enabled: true
      catalog: {{secret: db}}
      packs: s3://packs/chart
      diskCacheSize: 1Gi
      s3: {{secret: keys, endpoint: "{keys.pop("AWS_ENDPOINT_URL")}", addressing: path}}
    """
    command = [program("helm"), "template", ROOT / "deploy/helm/tensorkeep", "-f-"]
    text = output(run(command, env=isolated_env(tmp_path), input=values))
    (found,) = (d for d in yaml.safe_load_all(text) if d["kind"] == "Deployment")
    (server,) = found["spec"]["template"]["spec"]["containers"]

    (source,) = server["envFrom"]
    env = dict(secrets[source["secretRef"]["name"]])
    for each in server["env"]:
        ref = each.get("valueFrom", {}).get("secretKeyRef")
        env[each["name"]] = secrets[ref["name"]][ref["key"]] if ref else each["value"]
    check_two_replicas(start_server, server["args"], env)
    assert minio.packs("chart")


def test_composes_replicas_share_a_store(engines, program, start_server, tmp_path):
    postgres, minio = engines
    env = ENV | {"DOCKER_CONFIG": str(tmp_path), "DOCKER_HOST": f"unix://{tmp_path}/no"}
    command = [program("docker-compose"), "-f", ROOT / "deploy/compose-cluster.yaml"]
    services = yaml.safe_load(output(run([*command, "config"], env=env)))["services"]
    ports = [port for each in services.values() for port in each.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    server = services["tensorkeep"]
    assert server["read_only"]
    assert [volume.get("source") for volume in server["volumes"]] == [None]

    # The image of PostgreSQL makes this user, and a database of the same name.
    given = server["environment"]
    user = services["postgres"]["environment"]
    assert user["POSTGRES_PASSWORD"] == given["PGPASSWORD"]
    postgres.sql(
        "CREATE ROLE {0} LOGIN; CREATE DATABASE {0} OWNER {0}".format(
            user["POSTGRES_USER"]
        )
    )
    for name in ("s3", "bucket"):
        assert services[name]["environment"].items() <= given.items()

    env = given | minio.variables()
    env["TENSORKEEP_CATALOG"] = given["TENSORKEEP_CATALOG"].replace(
        "postgres:5432", f"127.0.0.1:{postgres.port}"
    )
    (script,) = services["bucket"]["command"]
    script = script.replace(given["AWS_ENDPOINT_URL"], env["AWS_ENDPOINT_URL"])
    script = script.replace("$$", "$").replace("curl", "curl --noproxy '*'")
    for _ in range(2):
        output(run(["timeout", "60", "sh", "-c", script], env=ENV | env))
    check_two_replicas(start_server, server["command"], env)
