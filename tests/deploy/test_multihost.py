"""The Compose file's own commands, each on a machine that has no route out."""

import json
import shutil
import subprocess
import time

import numpy as np
import pytest

from deploy import compose
from deploy.hosts import PATIENCE, machines, terminate
from deploy.matrix import LINGER_SECONDS
from fixtures import blobs
from network.harness import eventually
from veil_coordinator.on_ray.nodes import COORDINATOR_PORTS, NODE_PORTS

pytestmark = pytest.mark.multihost

PARTIES = ("north", "south", "west")
NODES = ("ray-head", "ray-worker")
SHOW_COMPILED_CODE = {"NUMBA_DEBUG_CACHE": "1"}  # numba then names each function at its first call
TRUE_CENTRES = [(32, 115), (55, 175), (78, 135)]  # of setup.sh's patients


def await_event(host, command, event):
    deadline = time.monotonic() + PATIENCE
    while f'"event": "{event}"' not in host.log():
        assert command.poll() is None and time.monotonic() < deadline, host.log()
        time.sleep(0.1)


def await_end_of_workers(host):
    eventually(lambda: not any("ray::" in line for line in host.processes()), LINGER_SECONDS)


def has_clustered(host):
    return any("veil_core/kernel" in log.read_text() for log in host.folder.rglob("worker-*.out"))


def test_the_compose_consortium_reaches_a_result_on_both_ray_nodes(tmp_path):
    services, project = compose.services(), tmp_path / "deploy"
    with machines({name: each.get("networks", []) for name, each in services.items()}) as hosts:
        shutil.copytree(compose.DEPLOY, project, ignore=shutil.ignore_patterns("trial"))
        (project / "trial").mkdir()
        running = {}

        def up(name, **options):
            running[name] = compose.start(hosts[name], services[name], project, **options)
            return running[name]

        up("ray-head", environment=SHOW_COMPILED_CODE)
        with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as answers:
            assert up("setup", stdin=answers.stdout).wait(PATIENCE) == 0, hosts["setup"].log()
        up("gateway")
        await_event(hosts["ray-head"], running["ray-head"], "node ready")
        await_event(hosts["coordinator"], up("coordinator"), "engine ready")
        # The worker comes last, as it may on a real cluster.
        up("ray-worker", environment=SHOW_COMPILED_CODE)
        await_event(hosts["ray-worker"], running["ray-worker"], "node ready")
        assert not any(has_clustered(hosts[name]) for name in NODES)

        for name in PARTIES:
            up(name)
        for name in PARTIES:
            assert running[name].wait(PATIENCE) == 0, hosts[name].log() + hosts["coordinator"].log()

        results = [project / "trial" / name / "results" for name in PARTIES]
        assert len({(folder / "model.json").read_text() for folder in results}) == 1
        for name, folder in zip(PARTIES, results, strict=True):
            rows = np.loadtxt(folder.parent / "patients.csv", delimiter=",", skiprows=1)
            labels = np.loadtxt(folder / "labels" / f"{name}.csv", delimiter=",", skiprows=1)[:, 1]
            found = sorted(tuple(rows[labels == k].mean(axis=0)) for k in np.unique(labels))
            np.testing.assert_allclose(found, TRUE_CENTRES, atol=3)
        assert [name for name in hosts if has_clustered(hosts[name])] == list(NODES)

        ports = {name: {port for _, port in host.listeners()} for name, host in hosts.items()}
        assert ports["ray-head"] <= {6379, *NODE_PORTS} and ports["ray-worker"] <= set(NODE_PORTS)
        assert ports["coordinator"] <= {8443, *COORDINATOR_PORTS} and ports["gateway"] == {8443}

        # A node without the cluster's token is turned away.
        other_token = {"RAY_AUTH_TOKEN": "f" * 64}
        stranger = compose.start(hosts["gateway"], services["ray-worker"], project, other_token)
        assert stranger.wait(PATIENCE) == 2 and "refused this token" in hosts["gateway"].log()

        for name in ("coordinator", "ray-worker", "ray-head"):
            terminate(running[name])
            assert running[name].wait(PATIENCE) == 0, hosts[name].log()
            await_end_of_workers(hosts[name])
            assert not list(hosts[name].folder.glob("ray*"))
            assert json.loads(hosts[name].log().splitlines()[-1])["event"] == "stopped"
        assert {name: host.attempts_to_leave() for name, host in hosts.items()} == dict.fromkeys(
            hosts, 0
        )

        # A party has no way to Ray, and the kernel's count shows the attempt.
        head = hosts["ray-head"].addresses["ray"]
        hosts["north"].run("bash", "-c", f": > /dev/tcp/{head}/6379", status=1)
        assert hosts["north"].attempts_to_leave() > 0


def test_a_rehearsal_needs_only_loopback_and_tries_no_other_address():
    with machines({"laptop": []}) as hosts:
        laptop = hosts["laptop"]
        np.savetxt(
            laptop.folder / "table.csv", blobs(900)[0], "%.3f", ",", header="a,b,c", comments=""
        )
        simulate = laptop.start(
            ["veilcluster", "simulate", "table.csv", "-k", "3", "--parties", "2"]
        )
        listeners, deadline = set(), time.monotonic() + PATIENCE
        while simulate.poll() is None and time.monotonic() < deadline:
            listeners |= laptop.listeners()
            time.sleep(0.1)
        assert simulate.returncode == 0, laptop.log()
        assert len(listeners) > 3  # so Ray's were seen, beside the coordinator's
        assert {address for address, _ in listeners} == {"127.0.0.1"}
        assert laptop.attempts_to_leave() == 0
