"""The software and hardware behind a result."""

import functools
import json
import platform
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import torch


@functools.cache
def get_commit() -> str | None:
    """Of the clone that this code runs from, or of the one that pip installed it from."""
    root = Path(__file__).resolve().parents[2]
    if (root / ".git").exists():
        command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        try:
            process = subprocess.run(command, cwd=root, capture_output=True, text=True, check=False)
        except FileNotFoundError:  # compute nodes often lack git
            return None
        return process.stdout.strip() or None
    origin = metadata.distribution("spectral-dropout").read_text("direct_url.json")
    commit: str | None = json.loads(origin or "{}").get("vcs_info", {}).get("commit_id")
    return commit


def get_versions() -> dict[str, str]:
    packages = ["spectral-dropout", "torch", "torchvision", "numpy", *{"timm"} & sys.modules.keys()]
    return {"python": platform.python_version()} | {p: metadata.version(p) for p in packages}


def get_device_name(device: torch.device) -> str:
    if device.type == "cpu":
        return f"cpu ({platform.machine()}, {torch.backends.cpu.get_cpu_capability()})"
    return f"cuda ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else device.type
