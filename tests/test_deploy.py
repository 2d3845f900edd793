"""The files that start clusters, against their schemas. Nothing here reaches a cloud."""

import json
import os
import re
import shlex
import shutil
import subprocess
import threading
import zipfile
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib import import_module
from pathlib import Path
from unittest import mock

import botocore.session
import pytest
import ray
import yaml
from botocore.validate import validate_parameters
from ray._private.runtime_env.packaging import create_package
from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr
from ray.autoscaler._private.util import prepare_config, validate_config
from ray.scripts import scripts

from deploy import spot_drain
from orray import cli
from orray.cluster.autoscaler import limits
from orray.config import read_recipe
from orray.pipelines.checkup.room import Supply
from tests.test_manual import commands

ROOT = Path(__file__).parent.parent


def load(name):
    return yaml.safe_load((ROOT / name).read_text())


def ray_options(words):
    """As Ray's own command line reads them, without running anything."""
    assert words[0] == "ray"
    return scripts.cli.commands[words[1]].make_context(words[1], words[2:]).params


def orray_settings(arguments):
    command, *flags = arguments
    settings = cli._settings(command, flags)
    recipe = read_recipe(settings.pop("recipe")) if "recipe" in settings else {}
    config = getattr(import_module(f"orray.pipelines.{command}"), f"{command.title()}Config")
    return config.parse(recipe, settings)


def stand_ins(folder, *names):
    """An environment in which these programs only note their arguments in NAME.args."""
    for name in names:
        (folder / name).write_text('#!/bin/sh\nprintf "%s\\n" "$@" > "$0.args"\necho "said by $0"\n')
        (folder / name).chmod(0o755)
    return {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}", "HOME": str(folder)}


@pytest.fixture(scope="module")
def launcher():
    return prepare_config(load("cluster.yaml"))


def test_the_launcher_accepts_cluster_yaml_and_can_reach_64_gpus(launcher):
    validate_config(launcher)
    assert all((ROOT / local).exists() for local in launcher["file_mounts"].values())
    assert Supply([], [], limits(launcher)).most("GPU") == 64
    # Ray's defaults would install a nightly Ray, and a boto3 at odds with s3fs.
    assert launcher["head_setup_commands"] == launcher["worker_setup_commands"] == launcher["setup_commands"]


def test_ec2_accepts_each_node_type_and_the_stack_makes_what_they_name(launcher):
    shape = botocore.session.Session().get_service_model("ec2").operation_model("RunInstances").input_shape
    stack = {name: each["Properties"] for name, each in load("deploy/aws-access.yaml")["Resources"].items()}
    for name, kind in launcher["available_node_types"].items():
        node, is_head = kind["node_config"], name == launcher["head_node_type"]
        validate_parameters(node | {"MinCount": 1, "MaxCount": 1}, shape)
        assert node["InstanceType"] in shape.members["InstanceType"].enum
        assert ("InstanceMarketOptions" in node) == bool(kind["resources"]["CPU"]) == (not is_head)
        assert node["MetadataOptions"]["HttpTokens"] == "required"
        profile = stack["Head" if is_head else "Worker"]["InstanceProfileName"]
        assert node["IamInstanceProfile"] == {"Name": profile}
    assert launcher["provider"]["security_group"] == {"GroupName": stack["Group"]["GroupName"]}
    assert [(rule["FromPort"], rule["ToPort"]) for rule in stack["Group"]["SecurityGroupIngress"]] == [
        (22, 22)
    ]


def test_the_launched_cluster_is_private_and_opts_in_to_its_role(launcher):
    head, worker = (
        ray_options(shlex.split(launcher[f"{node}_start_ray_commands"][1])) for node in ("head", "worker")
    )
    assert launcher["auth_mode"] == "token"
    assert (head["dashboard_host"], head["num_cpus"]) == ("127.0.0.1", 0)
    assert head["disable_usage_stats"] and worker["disable_usage_stats"]
    options = launcher["docker"]["run_options"]
    environment = dict(each.removeprefix("--env ").split("=") for each in options if each.startswith("--env"))
    assert environment["RAY_USAGE_STATS_REPORT_URL"] == "off:"
    assert environment["AWS_EC2_METADATA_DISABLED"] == "false"
    assert environment["AWS_DEFAULT_REGION"] == launcher["provider"]["region"]


def test_every_file_pins_one_ray_and_the_projects_python(launcher, tmp_path):
    image = launcher["docker"]["image"]
    release, python = re.fullmatch(r"rayproject/ray:(\d+\.\d+\.\d+)-py(\d+)-cu\d+", image).groups()
    assert python == (ROOT / ".python-version").read_text().strip().replace(".", "")
    assert int(release.split(".")[1]) <= int(ray.__version__.split(".")[1])
    assert f"\nFROM {image}\n" in (ROOT / "deploy/Dockerfile").read_text()
    assert load("deploy/rayjob.yaml")["spec"]["rayClusterSpec"]["rayVersion"] == release
    subprocess.run(["sh", ROOT / "deploy/install.sh"], env=stand_ins(tmp_path, "uv"), check=True)
    *options, requirements, pinned, client = (tmp_path / "uv.args").read_text().splitlines()
    assert Path(requirements).resolve() == ROOT / "pyproject.toml"
    assert (pinned, client) == (f"ray=={release}", "boto3")
    assert "orray" not in options  # On PyPI, that name is a stranger's.


def test_rays_autoscaler_reads_the_rayjob_and_orray_its_entrypoint():
    spec = load("deploy/rayjob.yaml")["spec"]
    cluster = {"metadata": {"name": "orray", "namespace": "default"}, "spec": spec["rayClusterSpec"]}
    scaling = limits(_derive_autoscaling_config_from_ray_cr(cluster))  # It checks the result's schema.
    assert scaling["available_node_types"][scaling["head_node_type"]]["resources"]["CPU"] == 0
    words = shlex.split(spec["entrypoint"])
    assert words[:3] == ["python", "-m", "orray"]
    assert orray_settings(words[3:]).workers <= Supply([], [], scaling).most("GPU") == 64


def test_the_slurm_script_hands_ray_the_command_and_keeps_the_token_out_of_its_log(tmp_path):
    environment = stand_ins(tmp_path, "ray", "srun") | {"SLURM_CPUS_ON_NODE": "8", "SLURM_JOB_NUM_NODES": "3"}
    command = ["pretrain", "--data", "/shared/two words", "--out", "/shared/run"]
    script = ["bash", ROOT / "deploy/slurm.sbatch", *command]
    log = subprocess.run(script, env=environment, check=True, capture_output=True, text=True).stdout
    assert log == f"said by {tmp_path / 'srun'}\n"
    words = (tmp_path / "srun.args").read_text().splitlines()
    options = ray_options(words[words.index("ray") : words.index("--")])
    assert options["min_nodes"] == 3
    assert ray_options(["ray", "start", *options["ray_args_and_entrypoint"]])["num_cpus"] == 8
    assert words[words.index("--") + 1 :] == ["env", f"RAY_ADDRESS={options['address']}", "orray", *command]


def test_the_guides_commands_parse():
    batch = re.findall(r"^sbatch .*slurm\.sbatch (.*)", (ROOT / "docs/cloud.md").read_text(), re.MULTILINE)
    found = [*commands("docs/cloud.md"), *map(shlex.split, batch)]
    assert batch and len(found) > len(batch)
    for arguments in found:
        orray_settings(arguments)


def test_a_job_uploads_code_and_recipes_only(tmp_path):
    folder = tmp_path / "project"
    code = {"orray/cli.py", "orray/data/plan.py", "orray/recipes/a.yaml", "jobs/pretrain.py", "mine.yaml"}
    private = {
        ".git/HEAD",
        ".venv/bin/python",
        ".env",
        ".Trash/a.png",
        "._a.mp4",
        ".2027/a.png",
        "_old/a.png",
    }
    private |= {
        "patient 7.mp4",
        "manifest.csv",
        "recordings/a/depth.png",
        "runs/a/config.yaml",
        "data/index.json",
    }
    private |= {"orray-runs/demo/1.pt", "copy/orray/cli.py", "orray/__pycache__/cli.pyc", "jobs/labels.xlsx"}
    private |= {"orray/dumps/depth.png", "jobs/run/checkpoints/1.pt", "videos.yaml/a.mp4"}
    for name in code | private:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    for name in (".rayignore", ".gitignore"):
        shutil.copy(ROOT / name, folder)

    def packaged(source):
        create_package(str(source), archive := tmp_path / f"{source.name}.zip", include_gitignore=True)
        with zipfile.ZipFile(archive) as package:
            return {name for name in package.namelist() if not name.endswith("/")}

    assert packaged(folder) == code
    needed = {path for path in ROOT.glob("orray/**/*.*") if "__pycache__" not in path.parts}
    assert {ROOT / name for name in packaged(ROOT)} >= needed


def test_a_spot_notice_becomes_a_drain_with_its_deadline(tmp_path):
    answers = [404, 503, 404, 200]

    class Metadata(BaseHTTPRequestHandler):
        def do_PUT(self):
            asks = self.path == "/latest/api/token" and self.headers["X-aws-ec2-metadata-token-ttl-seconds"]
            self.answer(200 if asks else 400, "session")

        def do_GET(self):
            assert self.path == "/latest/meta-data/spot/instance-action"
            assert self.headers["X-aws-ec2-metadata-token"] == "session"
            assert not (tmp_path / "ray.args").exists()
            end = f"{datetime.now(UTC) + timedelta(minutes=2):%Y-%m-%dT%H:%M:%SZ}"
            self.answer(answers.pop(0), json.dumps({"action": "terminate", "time": end}))

        def answer(self, status, text):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(text.encode())

    with (
        HTTPServer(("127.0.0.1", 0), Metadata) as server,
        mock.patch.dict(os.environ, stand_ins(tmp_path, "ray")),
        mock.patch.object(spot_drain.time, "sleep", side_effect=[None] * 3),
    ):
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        spot_drain.main(f"http://127.0.0.1:{server.server_port}", "127.0.0.1:1")
        server.shutdown()
    options = ray_options(["ray", *(tmp_path / "ray.args").read_text().splitlines()])
    assert not answers
    assert options["reason"] == "DRAIN_NODE_REASON_PREEMPTION"
    assert 60 < options["deadline_remaining_seconds"] <= 120
