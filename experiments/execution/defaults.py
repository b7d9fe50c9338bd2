"""What `auto` means for `precision`, `compile`, `cuda_graphs` and `concurrent_runs`."""

from collections.abc import Sequence

import torch

from ..config.cost import estimate_reference_seconds, get_reference_speed
from ..config.options import RuntimeOptions
from ..config.tasks import Task
from ..training.trainer import ExecutionMode

# In seconds on the reference CPU. On a GPU, a network's plan of this size repays its compilation.
LEAST_COMPILED_WORK = 10 * 3600
# Past this many reference seconds per image, one run nearly fills a GPU.
LARGE_NETWORK_SPEED = 1e-3
SMALL_NETWORK_GROUP_SIZE, LARGE_NETWORK_GROUP_SIZE = 8, 2
MAX_CUDA_GROUP_SIZE = 30  # each run needs one of torch's 32 streams


def resolve_precision(options: RuntimeOptions, device: torch.device) -> str:
    """On a cluster's login node, `device` may be a GPU that only the jobs will have."""
    if options.precision != "auto":
        return options.precision
    if device.type != "cuda":
        return "float32"
    is_supported = not torch.cuda.is_available() or torch.cuda.get_device_capability(device)[0] >= 8
    return "bfloat16" if is_supported else "float32"


def resolve_mode(
    options: RuntimeOptions, device: torch.device, network_tasks: Sequence[Task]
) -> ExecutionMode:
    """The fastest mode to try for `network_tasks`, which are a plan's tasks for one network."""
    is_cuda = device.type == "cuda"
    work = sum(estimate_reference_seconds(task) for task in network_tasks if not task.measurement)
    is_worth_compiling = is_cuda and work >= LEAST_COMPILED_WORK
    return ExecutionMode(
        bfloat16=resolve_precision(options, device) == "bfloat16",
        compiled=is_worth_compiling if options.compile == "auto" else options.compile,
        cuda_graphs=is_cuda and options.cuda_graphs is not False,
    )


def resolve_group_size(options: RuntimeOptions, device: torch.device, task: Task) -> int:
    """The largest group in which `task` may run. A measurement runs alone."""
    if task.measurement:
        return 1
    if device.type != "cuda":
        return 1 if options.concurrent_runs == "auto" else options.concurrent_runs
    if options.concurrent_runs != "auto":
        return min(options.concurrent_runs, MAX_CUDA_GROUP_SIZE)
    is_large = get_reference_speed(task.config) > LARGE_NETWORK_SPEED
    return LARGE_NETWORK_GROUP_SIZE if is_large else SMALL_NETWORK_GROUP_SIZE
