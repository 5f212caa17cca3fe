"""Two real workers on this machine."""

import os
import runpy
import signal
import time

import numpy as np
import pytest
from support.network import until

import wgfuse
from wgfuse.cluster import RayCluster
from wgfuse.workloads.functions import rastrigin

# Ray leaves files open, and warns of what later versions will change.
pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning",
    "ignore::FutureWarning",
    "ignore::pytest.PytestUnraisableExceptionWarning",
)

BOX = [(-5.12, 5.12)] * 10

MODEL = """
import wgfuse

DRIFT = 0.0

@wgfuse.fuse
def walk(start, steps, rng, tally):
    x = start
    for _ in range(steps):
        x += DRIFT + rng.uniform(-1, 1)
    tally.add(int(x > start))
    return x, rng.integers(1000)
"""


@pytest.fixture(scope="module")
def ray(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").write_text("{}")  # Or it asks clouds' metadata addresses.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        import ray

        with pytest.raises(wgfuse.DeviceError, match="wgfuse never starts a cluster"):
            rastrigin.map(np.zeros((4, 2)), cluster=RayCluster())
        assert not ray.is_initialized()
        ray.init(
            "local", num_cpus=2, num_gpus=0, include_dashboard=False, object_store_memory=2**27
        )
        yield ray
        ray.shutdown()


@pytest.fixture(scope="module")
def cluster(ray):
    with RayCluster() as cluster:
        yield cluster


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    """No worker could import it, or find its source, or see that its global has changed."""
    (path := tmp_path_factory.mktemp("model") / "model.py").write_text(MODEL)
    walk = runpy.run_path(str(path))["walk"]
    walk.__wrapped__.__globals__.update(DRIFT=2.0**-12)
    path.unlink()
    return walk


def workers(ray):
    """The processes of this test's own cluster."""
    actors = ray._private.state.actors().values()
    return {actor["Pid"] for actor in actors if actor["State"] == "ALIVE"}


def walked(walk, rows, steps, **options):
    tally = wgfuse.Tally(2)
    ends, draws = walk.map(np.arange(rows) / 8, steps, wgfuse.Random(1), tally, **options)
    return ends.tolist(), draws.tolist(), tally.numpy().tolist()


def test_map_gives_the_rows_of_one_device(ray, cluster, walk):
    assert walked(walk, 1001, 50, cluster=cluster) == walked(walk, 1001, 50)
    assert len(workers(ray)) == 2


@pytest.mark.thorough
def test_a_killed_workers_rows_are_done_again(ray, cluster, walk):
    killed = []

    def kill_one(share):
        if not killed and share < 1:
            killed.append(min(workers(ray)))
            os.kill(killed[0], signal.SIGKILL)

    until(lambda: walked(walk, 2, 1, cluster=cluster) and len(workers(ray)) == 2)
    found = walked(walk, 256, 200_000, cluster=cluster, progress=kill_one)
    assert killed and found == walked(walk, 256, 200_000)


@pytest.mark.thorough
def test_a_killed_workers_islands_resume(ray, cluster):
    options = {"islands": 8, "population": 16, "generations": 150, "seed": 0, "dtype": "float64"}
    killed = []

    def kill_one(generation, best):
        if generation > 50 and not killed:
            killed.append((generation, max(workers(ray))))
            os.kill(killed[0][1], signal.SIGKILL)

    until(lambda: rastrigin.map(np.zeros((2, 2)), cluster=cluster).size and len(workers(ray)) == 2)
    spread = wgfuse.minimize(rastrigin, BOX, cluster=cluster, progress=kill_one, **options)
    alone = wgfuse.minimize(rastrigin, BOX, **options)
    assert killed[0][0] < 150 and spread.device.startswith("2 × ")
    assert {**spread.to_json(), "device": ""} == {**alone.to_json(), "device": ""}


def test_ctrl_c_frees_the_workers(ray, cluster, walk):
    started = time.monotonic()

    def interrupt(share):
        if time.monotonic() > started + 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        walked(walk, 4096, 2_000_000_000, cluster=cluster, progress=interrupt)
    cluster.close()
    until(lambda: not workers(ray))


@pytest.mark.thorough
def test_a_cluster_with_no_room_says_so(ray, cluster):
    cluster.close()
    taken = ray.util.placement_group([{"CPU": 2}])
    ray.get(taken.ready())
    with pytest.raises(wgfuse.DeviceError, match=r"Ray has had no free CPU for a worker in 0\.5 s"):
        rastrigin.map(np.zeros((4, 2)), cluster=RayCluster(timeout=0.5))
    ray.util.remove_placement_group(taken)
    with pytest.raises(wgfuse.DeviceError, match="No device matches 'abacus'"):
        rastrigin.map(np.zeros((4, 2)), device="abacus", cluster=RayCluster(1))
