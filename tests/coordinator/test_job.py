"""The coordinator's job, in this process and on Ray."""

import os
import signal

import numpy as np
import pytest

from fixtures import blobs, cube_study, with_parties
from veil_coordinator.engine import LocalEngine
from veil_coordinator.job import MOST_GROUP_NUMBERS, Job
from veil_coordinator.on_ray.engine import ray_engine
from veil_coordinator.on_ray.quiet import quieten
from veil_core.envelopes import COORDINATOR, Envelope
from veil_core.errors import ProtocolError
from veil_core.job_messages import ClusterRequest, Clusters, Points
from veil_core.kernel import nearest
from veil_core.metrics import agreement
from veil_core.wire import parse

STUDY, _ = with_parties(cube_study(privacy={"masking": "rows"}), ["a", "b"])
ROWS, TRUTH = blobs(60_000)


@pytest.fixture(scope="module")
def on_ray():
    with ray_engine() as engine:
        yield engine


def send(job, sender, step, message):
    return job.handle(Envelope(sender, COORDINATOR, step, message.to_bytes()))


def uploaded(engine):
    job = Job(STUDY, engine)
    for (sender, part), rows in zip(["a0", "b0", "b1"], np.split(ROWS, 3), strict=True):
        send(job, sender, f"points/{part}", Points(points=rows))
    return job


def clusters_of(job):
    (reply,) = send(job, "a", "cluster", ClusterRequest(parts={"a": 1, "b": 2}))
    return parse(Clusters, reply.body)


def assert_same(found, expected):
    ours, theirs = found.partitions["3"], expected.partitions["3"]
    np.testing.assert_allclose(ours.centres, theirs.centres, atol=1e-4)
    np.testing.assert_allclose(found.map.centres, expected.map.centres, atol=5e-3)
    assert ours.sizes.sum() == found.map.sizes.sum() == len(ROWS)


def test_ray_finds_what_one_process_finds(on_ray):
    found = clusters_of(uploaded(on_ray))
    assert_same(found, clusters_of(uploaded(LocalEngine())))
    assert agreement(nearest(ROWS, found.partitions["3"].centres), TRUTH).adjusted_rand > 0.999


def test_a_lost_worker_costs_time_only(on_ray):
    job = uploaded(on_ray)
    workers = set(on_ray.map(lambda _: os.getpid(), range(8)))
    assert os.getpid() not in workers
    for worker in workers:
        os.kill(worker, signal.SIGKILL)
    assert_same(clusters_of(job), clusters_of(uploaded(LocalEngine())))


def test_the_parallel_map_keeps_the_order(on_ray):
    assert list(on_ray.map(abs, range(-20, 0))) == list(range(20, 0, -1))


def test_a_partial_upload_is_never_clustered():
    with pytest.raises(ProtocolError, match="incomplete"):
        send(uploaded(LocalEngine()), "a", "cluster", ClusterRequest(parts={"a": 1, "b": 3}))


@pytest.mark.parametrize(
    ("sender", "step", "message"),
    [
        ("a", "points/5", Points(points=np.zeros((2, 3)))),
        ("a", "points/1", Points(points=np.zeros((2, 2)))),
        ("a", "points/1", Points(points=np.zeros((0, 3)))),
        ("a", "points/1", Points(points=np.zeros((2, 3)), weights=np.array([1.0, -1.0]))),
        ("a", "points/1", Points(points=np.zeros((2, 3)), weights=np.ones(3))),
        ("a", "points/1", Points.model_construct(points=np.full((2, 3), np.nan, np.float32))),
        ("a", "points/1", ClusterRequest(parts={})),
        ("b", "cluster", ClusterRequest(parts={"a": 1, "b": 2})),
        ("a", "finish", ClusterRequest(parts={})),
    ],
)
def test_a_bad_message_is_refused(sender, step, message):
    with pytest.raises(ProtocolError):
        send(uploaded(LocalEngine()), sender, step, message)


def test_a_study_of_groups_takes_no_flood_of_points():
    study, _ = with_parties(cube_study(), ["a", "b"])
    flood = Points(points=np.zeros((MOST_GROUP_NUMBERS // 3 + 1, 3), "f4"))
    with pytest.raises(ProtocolError, match="more points than the study allows"):
        send(Job(study, LocalEngine()), "b", "points/0", flood)


def test_ray_never_starts_itself_for_a_call_after_its_shutdown():
    quieten()
    from ray._private.auto_init_hook import enable_auto_connect

    assert not enable_auto_connect
