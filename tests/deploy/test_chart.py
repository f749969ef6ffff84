"""The Helm chart, as far as it can be tried without a container engine."""

import base64
import json
import os
from contextlib import contextmanager

import pytest
import yaml

from deploy.kubernetes import ApiServer
from deploy.pods import ROOT, Pods, run
from harness.programs import server_program

CHART = ROOT / "helm"
# Every optional part at once, on an etcd and a bucket that exist.
EVERYTHING = {
    "trial": {"enabled": False},
    "etcd": {
        "endpoints": ["https://etcd-0.etcd:2379"],
        "caSecret": "etcd-ca",
        "clientSecret": "etcd-client",
        "loginSecret": "etcd-login",
        "compaction": False,
    },
    "store": {"url": "s3://bucket/prefix"},
    "worker": {"autoscaling": {"enabled": True}, "scratch": {"storageClass": "fast"}},
    "env": {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://collector:4318"},
}


@pytest.fixture
def helm(tmp_path):
    def call(*arguments, values=None, status=0):
        given = ["--values", "-"] if values else []
        env = {"PATH": os.defpath, "HOME": str(tmp_path)}
        program, stdin = server_program("helm", "helm"), json.dumps(values)
        return run(program, *arguments, *given, status=status, env=env, stdin=stdin)

    return call


def render(helm, values=None):
    return [
        each for each in yaml.safe_load_all(helm("template", "t", CHART, values=values)) if each
    ]


def of_kind(objects, *kinds):
    return {each["metadata"]["name"]: each for each in objects if each["kind"] in kinds}


@pytest.mark.parametrize("values", [None, EVERYTHING], ids=["no values", "everything"])
def test_it_lints_and_no_pod_runs_as_root(helm, values):
    helm("lint", "--strict", CHART, values=values)
    workloads = of_kind(render(helm, values), "Deployment", "StatefulSet")
    assert len(workloads) == (2 if values else 4)
    for workload in workloads.values():
        assert workload["spec"]["template"]["spec"]["securityContext"]["runAsNonRoot"]


def test_a_service_monitor_finds_each_role(helm):
    objects = render(helm, {"serviceMonitor": {"enabled": True}})
    monitors, services = of_kind(objects, "ServiceMonitor"), of_kind(objects, "Service").values()
    assert len(monitors) == 2
    for monitor in monitors.values():
        wanted = monitor["spec"]["selector"]["matchLabels"].items()
        [service] = [each for each in services if wanted <= each["metadata"]["labels"].items()]
        assert "http" in [port["name"] for port in service["spec"]["ports"]]


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"worker": {"slotz": 1}}, "slotz"),
        ({"worker": {"slots": 0}}, "slots"),
        ({"trial": {"enabled": False}}, "set both etcd.endpoints and store.url"),
        ({"store": {"url": "s3://mine"}}, "trial.enabled=false"),
        ({"env": {"TDK_SECRET_KEY": "x"}}, "Workers must not get"),
    ],
)
def test_values_that_cannot_work_are_refused(helm, values, complaint):
    assert complaint in helm("template", CHART, values=values, status=1)


def test_kubernetes_accepts_it_and_an_upgrade_keeps_its_secrets(helm):
    with ApiServer() as kubernetes:
        kubernetes.create_restricted_namespace("data")
        there = ["--kubeconfig", kubernetes.config, "--namespace", "data"]

        helm("install", "t", CHART, *there)
        made = kubernetes.secrets("data")
        helm("upgrade", "t", CHART, *there, values={"worker": {"replicas": 3}})
        assert kubernetes.secrets("data") == made
        assert set(made["t-tabletide-auth"]) == {"admin-token", "worker-token", "secret-key"}

        helm("upgrade", "t", CHART, *there, values=EVERYTHING)
        for deployment in kubernetes.list("apis/apps/v1", "data", "deployments"):
            kubernetes.try_pod("data", deployment["spec"]["template"])
        helm("uninstall", "t", *there)
        assert kubernetes.secrets("data") == {"t-tabletide-auth": made["t-tabletide-auth"]}


def test_its_containers_run_a_plan(helm, tmp_path):
    with rendered_pods(helm, tmp_path) as (pods, secrets):
        ca = tmp_path / "ca.crt"
        ca.write_bytes(secrets["t-tabletide-coordinator-tls"]["ca.crt"])
        for number in range(2):
            pods.wait_for(f"t-tabletide-coordinator-{number}", 2458, "/readyz", "https", ca)
        pods.run_a_plan(
            workers=2,
            server=f"https://{pods.address('t-tabletide-coordinator-1')}:2457",
            token=secrets["t-tabletide-auth"]["admin-token"].decode(),
            tls_ca=str(ca),
        )


@contextmanager
def rendered_pods(helm, folder):
    """The chart's defaults, but for a certificate that also names the coordinators' addresses."""
    with Pods(folder) as pods:
        addresses = [pods.address(f"t-tabletide-coordinator-{number}") for number in range(2)]
        objects = render(helm, {"tls": {"coordinator": {"extraNames": addresses}}})
        secrets = {
            name: {key: base64.b64decode(value) for key, value in secret["data"].items()}
            for name, secret in of_kind(objects, "Secret").items()
        }
        for name, workload in of_kind(objects, "StatefulSet").items():
            container = start(pods, f"{name}.default.svc", workload, secrets)
            port, probe = container["ports"][0], container["readinessProbe"]["httpGet"]
            pods.wait_for(f"{name}.default.svc", port["containerPort"], probe["path"])
        for name, workload in of_kind(objects, "Deployment").items():
            for host in (f"{name}-{number}" for number in range(workload["spec"]["replicas"])):
                start(pods, host, workload, secrets)
        yield pods, secrets


def start(pods, host, workload, secrets):
    pod = workload["spec"]["template"]["spec"]
    [container] = pod["containers"]
    fields = {"status.podIP": pods.address(host), "metadata.name": host}

    def value(variable):
        match variable:
            case {"valueFrom": {"secretKeyRef": {"name": name, "key": key}}}:
                return secrets[name][key].decode()
            case {"valueFrom": {"fieldRef": {"fieldPath": path}}}:
                return fields[path]
        return variable["value"]

    mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
    for volume in pod["volumes"]:
        for item in volume.get("secret", {}).get("items", []):
            contents = secrets[volume["secret"]["secretName"]][item["key"]]
            pods.write(host, f"{mounts[volume['name']]}/{item['path']}", contents)
    command = container.get("command") or ["tdkserver", *container["args"]]
    pods.start(host, command, {each["name"]: value(each) for each in container.get("env", [])})
    return container
