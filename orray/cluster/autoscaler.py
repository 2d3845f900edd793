"""What an autoscaler may add. Ray's autoscalers do not publish their limits, so this reads their settings."""

import os
from pathlib import Path
from typing import Any

import yaml


def settings() -> dict[str, Any]:
    """To be called on the head. Empty if neither KubeRay nor Ray's launcher started it."""
    if "RAY_CLUSTER_NAME" in os.environ and "KUBERNETES_SERVICE_HOST" in os.environ:
        from ray.autoscaler._private.kuberay.autoscaling_config import AutoscalingConfigProducer

        namespace = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace").read_text()
        return limits(AutoscalingConfigProducer(os.environ["RAY_CLUSTER_NAME"], namespace)())
    launched = Path.home() / "ray_bootstrap_config.yaml"
    return limits(yaml.safe_load(launched.read_text()) or {}) if launched.exists() else {}


def limits(config: dict[str, Any]) -> dict[str, Any]:
    """Only the counts: a launcher's settings can hold a cloud's credentials."""
    if "available_node_types" not in config:
        return {}
    types = {
        name: {"resources": each.get("resources", {}), "max_workers": each["max_workers"]}
        for name, each in config["available_node_types"].items()
    }
    return {"available_node_types": types} | {key: config[key] for key in ("head_node_type", "max_workers")}
