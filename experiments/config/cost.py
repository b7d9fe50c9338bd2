"""The cost of a task, computed from its config alone."""

from .schema import RunConfig
from .tasks import Task

FORWARD_COST = 1 / 3  # of a forward pass, as a fraction of a training step


def get_reference_speed(config: RunConfig) -> float:
    """Seconds per training image on the two CPU cores of docs/performance.md."""
    cost = config.model.meta.ms_per_image
    milliseconds = cost.grey if cost.grey and config.dataset.meta.channels == 1 else cost.colour
    return float(milliseconds * config.model.arguments.get("depth", 1) / cost.at_depth / 1000)


def get_nominal_sizes(config: RunConfig) -> tuple[int, int]:
    """The numbers of training and evaluation images, without opening the data."""
    train_size, eval_size = config.dataset.meta.sizes
    if config.dataset.arguments.get("extra"):
        train_size += config.dataset.meta.extra_images
    if config.split == "val":
        train_size, eval_size = train_size - train_size // 5, train_size // 5
    return round(train_size * (config.dataset.arguments.get("train_fraction") or 1)), eval_size


def count_images(task: Task, sizes: tuple[int, int] | None = None) -> float:
    """The task's work, in training images. A measurement excludes the training of its run."""
    config, measurement = task.config, task.measurement
    train_size, eval_size = sizes or get_nominal_sizes(config)
    if measurement is None:
        return config.epochs * (train_size + eval_size * FORWARD_COST)
    if measurement.kind == "overhead":
        return 2 * measurement.size * min(train_size, config.batch_size) * (1 + FORWARD_COST)
    if measurement.kind == "spectrum":
        return min(eval_size, measurement.size) * FORWARD_COST
    # An upper bound: a sampled pass repeats only what follows the first regularizer.
    return eval_size * FORWARD_COST * (1 + sum(list_sample_counts(measurement.size)))


def list_sample_counts(samples: int) -> list[int]:
    """The columns of Table VI: 1, 10, 100, ... up to `samples`."""
    return sorted({10**power for power in range(len(str(samples)))} | {samples})


def estimate_reference_seconds(task: Task) -> float:
    return count_images(task) * get_reference_speed(task.config)
