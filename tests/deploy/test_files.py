"""The files in deploy/, checked with their own tools where those are installed."""

import json
import os
import shutil
import subprocess

import pytest
import yaml
from typer.main import get_command

from deploy import compose
from veil_coordinator.on_ray.nodes import COORDINATOR_PORTS, NODE_PORTS
from veilcluster.cli import app

KUBERNETES = compose.DEPLOY / "kubernetes"
KUBERNETES_VERSION = "1.34"


def manifests(kind=None):
    files = yaml.safe_load((KUBERNETES / "kustomization.yaml").read_text())["resources"]
    found = [each for file in files for each in yaml.safe_load_all((KUBERNETES / file).read_text())]
    return [each for each in found if kind in (None, each["kind"])]


def pods():
    (ray,), (coordinator,) = manifests("RayCluster"), manifests("Deployment")
    groups = [ray["spec"]["headGroupSpec"], *ray["spec"]["workerGroupSpecs"], coordinator["spec"]]
    return [group["template"]["spec"] for group in groups]


def compose_config(variables):
    for tool in (["docker", "compose"], ["docker-compose"]):
        if (
            shutil.which(tool[0])
            and not subprocess.run([*tool, "version"], capture_output=True).returncode
        ):
            options = ["--env-file", os.devnull, "--profile", "setup", "config", "--format", "json"]
            return subprocess.run(
                [*tool, *options],
                cwd=compose.DEPLOY,
                env={name: os.environ[name] for name in ("PATH", "HOME")} | variables,
                capture_output=True,
                text=True,
            )
    pytest.skip("needs Docker Compose")


def test_compose_reads_its_file_as_these_tests_do():
    checked = compose_config(compose.VARIABLES)
    assert (checked.returncode, checked.stderr) == (0, "")
    config = json.loads(checked.stdout)
    assert config["services"].keys() == compose.services().keys()
    for name, ours in compose.services().items():
        theirs = config["services"][name]
        for key in ("entrypoint", "command", "environment"):
            assert theirs.get(key) == ours.get(key)
        assert set(theirs.get("networks", ())) == set(ours.get("networks", ()))
        assert theirs["user"] == compose.VARIABLES["VEIL_USER"] and "ports" not in theirs
    assert all(network["internal"] for network in config["networks"].values())


def test_compose_does_not_start_without_a_token():
    checked = compose_config({"VEIL_USER": "1000"})
    assert checked.returncode and "RAY_AUTH_TOKEN" in checked.stderr


def test_the_manifests_fit_the_schemas_of_kubernetes():
    """KubeRay's own schema is not at hand, so its templates are checked as pods."""
    schemas = pytest.importorskip("kubernetes_validate")
    as_pods = [
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "node"}, "spec": spec}
        for spec in pods()
    ]
    for manifest in [*manifests(), *as_pods]:
        if manifest["kind"] != "RayCluster":
            schemas.validate(manifest, KUBERNETES_VERSION, strict=True)
    as_pods[0]["spec"]["containers"][0]["comand"] = []
    with pytest.raises(schemas.ValidationError):
        schemas.validate(as_pods[0], KUBERNETES_VERSION, strict=True)


def test_kustomize_sets_the_image_of_every_pod():
    if not shutil.which("kubectl"):
        pytest.skip("needs kubectl")
    built = subprocess.check_output(["kubectl", "kustomize", KUBERNETES], text=True)
    assert built.count("image: registry.example.org/veilcluster:") == len(pods())


def test_every_pod_runs_a_real_command_with_the_token_and_never_ray_start():
    (ray,) = manifests("RayCluster")
    assert ray["metadata"]["annotations"]["ray.io/overwrite-container-cmd"] == "true"
    for pod in pods():
        (container,) = pod["containers"]
        assert container["command"] == ["veilcluster"] and pod["securityContext"]["runAsNonRoot"]
        assert "RAY_AUTH_TOKEN" in [variable["name"] for variable in container["env"]]
        command, words = get_command(app), list(container["args"])
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context(command.name, words)  # raises for an unknown or missing argument


def test_the_network_policy_opens_the_ports_that_nodes_use_to_their_namespace_alone():
    inside, outside = (policy["spec"] for policy in manifests("NetworkPolicy"))
    ray_ports = [{"port": 6379}, {"port": NODE_PORTS[0], "endPort": COORDINATOR_PORTS[-1]}]
    assert inside["ingress"] == [{"from": [{"podSelector": {}}], "ports": ray_ports}]
    assert inside["egress"][0] == {"to": [{"podSelector": {}}], "ports": ray_ports}
    assert outside["ingress"] == [{"ports": [{"port": 8443}]}]
