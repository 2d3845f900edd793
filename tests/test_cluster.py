"""Jobs, streams and storage on one real Ray cluster, started as a user would."""

import json
import os
import re
import signal
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from unittest import mock
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import pyarrow.parquet as pq
import pytest
import ray
from ray.job_submission import JobSubmissionClient

import orray
from orray import storage
from orray.cluster import nodes, streams
from orray.cluster.session import connect
from orray.engine.run import Run
from tests import servers
from tests.helpers import (
    ORRAY,
    SWEEP,
    TINY,
    TINY_MIXER,
    TINY_PROGRESS,
    VIDEO_LENGTHS,
    flags,
    losses,
    wait_for,
    write_pairs,
    write_recipe,
    write_videos,
)

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="module")
def cluster():
    with (
        tempfile.TemporaryDirectory(prefix="ray") as folder,  # Short: it holds Unix sockets.
        servers.moto() as s3,
        mock.patch.dict(os.environ, s3, RAY_worker_niceness="0"),  # Else other tests starve its workers.
        servers.ray_head(folder, ROOT) as (address, jobs),
        mock.patch.dict(os.environ, RAY_ADDRESS=address),
        connect(),
    ):
        storage.filesystem("s3://").mkdir("orray")
        yield folder, address, jobs


@pytest.fixture(scope="module")
def submitted(cluster):
    data = write_pairs("s3://orray/data").uri
    arguments = flags(TINY | {"data": data, "out": "s3://orray/run"})
    job = servers.submit(
        cluster[2], "--working-dir", ".", "--", "python", "jobs/pretrain.py", *arguments, cwd=ROOT
    )
    assert job.returncode == 0, job.stdout
    return job.stdout


def test_a_job_trains_two_workers_from_s3_as_one_process_does_from_disk(submitted, pairs, tmp_path):
    assert "with 2 CPU worker(s)" in submitted
    assert "step 20/20" in submitted
    assert len(submitted.splitlines()) < 50
    local = orray.pretrain(pairs, tmp_path, **TINY, engine="local")
    np.testing.assert_allclose(losses("s3://orray/run"), losses(tmp_path), atol=1e-4)
    assert Run("s3://orray/run").summary()["dataset"]["fingerprint"] == local["dataset"]["fingerprint"]
    secret = servers.KEYS["AWS_SECRET_ACCESS_KEY"]
    assert secret not in submitted
    assert not any(secret.encode() in storage.read(uri) for uri in storage.walk("s3://orray/run"))


@pytest.mark.slow
@pytest.mark.parametrize("track", ["progress", "mesh"])
def test_a_killed_job_resumes_on_two_workers_from_s3_to_the_losses_of_one(cluster, tmp_path, track):
    data, out = f"s3://orray/{track}-data", f"s3://orray/{track}-run"
    if track == "progress":
        command, settings = "pretrain", TINY_PROGRESS | {"steps": 40, "checkpoint_every": 5}
        write_videos(data, VIDEO_LENGTHS)
    else:
        command, settings = "finetune", TINY_MIXER | {"train.steps": 200, "train.checkpoint_every": 20}
        orray.simulate("mesh", data, cases=4, seconds=20, fps=10, engine="local")
    job = [
        "--working-dir",
        ".",
        "--",
        "python",
        f"jobs/{command}.py",
        *flags(settings | {"data": data, "out": out}),
    ]
    servers.submit(cluster[2], "--no-wait", "--submission-id", track, *job, cwd=ROOT).check_returncode()
    client = JobSubmissionClient(cluster[2])
    wait_for(lambda: Run(out).step() or client.get_job_status(track).is_terminal())
    assert Run(out).step(), client.get_job_logs(track)
    os.kill(int(client.get_job_info(track).driver_info.pid), signal.SIGKILL)
    wait_for(lambda: client.get_job_status(track).is_terminal() and ray.available_resources().get("CPU") == 2)
    resumed = servers.submit(cluster[2], *job, cwd=ROOT)
    assert resumed.returncode == 0, resumed.stdout
    assert re.search(r"Resuming from step \d+: .* with 2 CPU worker", resumed.stdout)
    getattr(orray, command)(data, tmp_path, **settings, engine="local")
    np.testing.assert_allclose(losses(out), losses(tmp_path), atol=1e-4)


@pytest.mark.slow
def test_change_points_and_em_on_ray_equal_those_of_one_process(cluster, progress_run, tmp_path):
    data = write_videos(tmp_path / "data", VIDEO_LENGTHS, sensors=True).uri
    for engine in ("ray", "local"):
        orray.changepoints(progress_run, data, marks := tmp_path / f"marks-{engine}", engine=engine)
        settings = {"labels": 0.2, "ray_steps": 0, "model.n_iter": 2, "observables": marks, "engine": engine}
        orray.hsmm(data, tmp_path / engine, **settings)
    assert (tmp_path / "ray/segments.csv").read_text() == (tmp_path / "local/segments.csv").read_text()
    models = (orray.HSMM.load(tmp_path / engine / "hsmm.json") for engine in ("ray", "local"))
    np.testing.assert_allclose(*(model.history_ for model in models))


def test_the_dashboard_lists_the_train_run(submitted, cluster):
    token = (Path.home() / ".ray/auth_token").read_text().strip()
    request = Request(f"{cluster[2]}/api/train/v2/runs/v1", headers={"Authorization": f"Bearer {token}"})
    with build_opener(ProxyHandler({})).open(request, timeout=60) as response:
        listed = response.read().decode()
    assert "FINISHED" in [run["status"] for run in json.loads(listed)["train_runs"]]
    assert servers.KEYS["AWS_SECRET_ACCESS_KEY"] not in listed


def test_embedding_on_ray_equals_embedding_locally(submitted, tmp_path):
    tables = []
    for engine, out in (("ray", "s3://orray/embeddings.parquet"), ("local", str(tmp_path / "local.parquet"))):
        orray.embed("s3://orray/run", "s3://orray/data", out, engine=engine)
        with storage.reading(out) as file:
            tables.append(pq.read_table(file).to_pandas())
    assert tables[0][["case", "time"]].equals(tables[1][["case", "time"]])
    np.testing.assert_allclose(*(np.stack(table["embedding"]) for table in tables), atol=1e-4)


def test_a_job_refuses_output_that_would_vanish_with_it(cluster):
    arguments = ["--working-dir", ".", "--", "python", "jobs/simulate.py", "tof", "--out", "relative"]
    job = servers.submit(cluster[2], *arguments, cwd=ROOT)
    assert job.returncode != 0
    assert "would vanish with the job" in job.stdout
    assert "Traceback" not in job.stdout


def test_a_readers_error_reaches_the_user_as_one_message(cluster, tmp_path):
    dataset = write_pairs(tmp_path / "data")
    shard = dataset.index.recordings[1].shard_uri(dataset.uri, 0)
    Path(shard).write_bytes(b"not a shard")
    with pytest.raises(orray.OrrayError, match=f"^Cannot read {shard}: [^\n]*$"):
        orray.pretrain(dataset.uri, tmp_path / "run", **TINY, workers=1)


def test_tune_gives_the_local_engines_sweep(cluster, rooms, tmp_path):
    recipe = write_recipe(tmp_path, SWEEP | {"rows": [{"name": "scratch"}], "pretrain": []})
    tuned = orray.sweep(rooms, "s3://orray/sweep", recipe)["trials"]
    local = orray.sweep(rooms, tmp_path / "local", recipe, engine="local")["trials"]
    assert [trial["status"] for trial in tuned] == [trial["status"] for trial in local]
    assert [trial["validation"] for trial in tuned] == pytest.approx(
        [t["validation"] for t in local], abs=0.01
    )
    assert storage.exists("s3://orray/sweep/report/report.html")


def test_a_trial_may_be_a_two_worker_trainer_on_two_cpus(cluster, rooms, tmp_path):
    settings = {"views.size": 16, "encoder.norm": "group", "train.steps": 4, "train.precision": "fp32"}
    recipe = write_recipe(tmp_path, {"finetune": "segmentation-small", "settings": settings, "device": "cpu"})
    (two,) = orray.sweep(rooms, tmp_path / "two", recipe, workers=2)["trials"]
    (one,) = orray.sweep(rooms, tmp_path / "one", recipe, engine="local")["trials"]
    assert two["status"] == "done", two["error"]
    np.testing.assert_allclose(
        losses(tmp_path / "two" / two["run"]), losses(tmp_path / "one" / one["run"]), atol=1e-4
    )
    assert two["validation"] == pytest.approx(one["validation"], abs=0.005)
    assert two["metrics"] == pytest.approx(one["metrics"], abs=0.005)


def test_training_makes_do_with_the_free_cpus_then_grows_and_saves_on_ctrl_c(cluster, pairs, tmp_path):
    held, run, log = ray.util.placement_group([{"CPU": 0.5}]), Run(str(tmp_path / "run")), tmp_path / "log"
    ray.get(held.ready(), timeout=60)
    endless = {"data": pairs, "out": run.uri, "steps": 10**6, "checkpoint_every": 10**6}
    with (
        log.open("w") as said,
        subprocess.Popen([*ORRAY, "pretrain", *flags(TINY | endless)], stderr=said) as process,
    ):
        try:
            wait_for(lambda: "with 1 CPU worker" in log.read_text() or process.poll() is not None)
            ray.util.remove_placement_group(held)
            wait_for(lambda: "with 2 CPU worker" in log.read_text() or process.poll() is not None)
            grown_at = run.step()
            process.send_signal(signal.SIGINT)
            assert process.wait(300) == 130, log.read_text()
        finally:
            process.kill()
            ray.util.remove_placement_group(held)
    assert f"Restarting: there is room for more workers.\nResuming from step {grown_at}:" in log.read_text()
    assert run.step() > grown_at > 0
    assert [row["step"] for row in run.metrics()] == list(range(1, run.step() + 1))


def die_once(folder, number):
    if number == 3 and not (folder / "died").exists():
        (folder / "died").touch()
        os._exit(1)
    return number


def test_a_map_outlasts_a_task_that_dies(cluster, tmp_path):
    assert list(streams.parallel_map(partial(die_once, tmp_path), range(5))) == [0, 1, 2, 3, 4]
    assert (tmp_path / "died").exists()


def test_a_map_takes_large_items(cluster):
    assert list(streams.parallel_map(len, [bytes(3 << 20), b"ab"])) == [3 << 20, 2]


def numbered_blocks(folder, count):
    for number in range(count):
        (folder / str(number)).touch()
        yield {"number": np.full(1 << 20, number, np.uint8)}


def test_eight_streams_all_prefetch_in_order_and_only_so_far_while_every_cpu_is_taken(cluster, tmp_path):
    everything = ray.util.placement_group([{"CPU": 2}])
    ray.get(everything.ready(), timeout=60)
    folders = [tmp_path / str(number) for number in range(8)]
    for folder in folders:
        folder.mkdir()
    flows = [streams.stream(partial(numbered_blocks, folder, 40)) for folder in folders]
    with ThreadPoolExecutor(8) as pool:
        assert [block["number"][0] for block in pool.map(next, flows)] == [0] * 8
        wait_for(lambda: all((folder / "2").exists() for folder in folders))
        with mock.patch("ray.wait", wraps=ray.wait) as polls:
            time.sleep(2)  # Time enough for an unbounded reader to run to the end.
        assert (
            polls.call_count < 8 * 4 / streams.REST_SECONDS
        )  # Schedulers that spin poll thousands of times.
        assert not any((folder / "12").exists() for folder in folders)
        rests = pool.map(lambda flow: [block["number"][-1] for block in flow], flows)
        assert list(rests) == [list(range(1, 40))] * 8
    ray.util.remove_placement_group(everything)


def test_storage_that_one_node_cannot_see_is_refused(submitted, cluster):
    keyless = {name: value for name, value in os.environ.items() if name not in servers.KEYS}
    with (
        servers.running(servers.second_node(cluster[1]), lambda: len(nodes.alive()) == 2, env=keyless),
        pytest.raises(orray.OrrayError, match=r"cannot see s3://orray/data/index\.json.*credentials"),
    ):
        orray.pretrain("s3://orray/data", "s3://orray/other", **TINY)
