"""Monte Carlo predictions: Table VI and Figure 4."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from spectral_dropout import mc_predict

from ..config.cost import list_sample_counts
from ..data.cache import Examples
from ..storage.records import SampledScores, SamplingValues, Scores, Uncertainty
from ..training.batches import iterate_batches
from ..training.evaluation import compute_error, compute_logits, get_eval_batch_size

CALIBRATION_BINS = 15

# Computes a named step of a long measurement, or returns the result of an earlier job.
StepRunner = Callable[[str, Callable[[], list[Tensor]]], list[Tensor]]


def compute_scores(probabilities: Tensor, labels: Tensor) -> Scores:
    probabilities, labels = probabilities.cpu().double(), labels.cpu()
    confidence, predictions = probabilities.max(1)
    one_hot = nn.functional.one_hot(labels, probabilities.shape[1])
    bins = (confidence * CALIBRATION_BINS).ceil().long()
    gaps = torch.bincount(bins, weights=(predictions == labels).double() - confidence)
    return Scores(
        error=compute_error(predictions, labels),
        nll=-(probabilities * one_hot).sum(1).clamp(min=1e-12).log().mean().item(),
        brier=(probabilities - one_hot).square().sum(1).mean().item(),
        ece=100 * gaps.abs().sum().item() / len(labels),
    )


def measure_sampling(
    model: nn.Module,
    split: Examples,
    samples: int,
    regularizer_types: tuple[type, ...],
    run_step: StepRunner,
) -> SamplingValues:
    """The scores at 1, 10, ... `samples` passes, and the uncertainty at the last."""
    logits, labels = compute_logits(model.eval(), split), split.labels.cpu()

    def predict(images: Tensor, count: int) -> list[Tensor]:
        prediction = mc_predict(model, images, count, also=regularizer_types)
        return [prediction.mean.cpu(), prediction.variance.cpu(), prediction.vote.cpu()]

    passes_per_step = 50_000 if split.images.is_cpu else 10_000_000  # under a minute
    sampled = []
    for count in list_sample_counts(samples):
        batch_size = min(get_eval_batch_size(split), max(1, passes_per_step // count))
        parts = [
            run_step(f"{count} {batch_size} {index}", partial(predict, images, count))
            for index, (images, _) in enumerate(iterate_batches(split, batch_size))
        ]
        mean, variance, vote = map(torch.cat, zip(*parts, strict=True))
        scores, vote_error = compute_scores(mean, labels), compute_error(vote, labels)
        sampled.append(SampledScores(**vars(scores), samples=count, vote_error=vote_error))
    is_correct = mean.argmax(1) == labels

    def average_variance(selected: Tensor) -> Uncertainty:
        groups = variance[selected & is_correct], variance[selected & ~is_correct]
        return Uncertainty(*(group.mean().item() if len(group) else None for group in groups))

    return SamplingValues(
        deterministic=compute_scores(logits.softmax(1), labels),
        sampled=tuple(sampled),
        uncertainty=average_variance(torch.ones_like(is_correct)),
        by_class=tuple(average_variance(labels == label) for label in range(logits.shape[1])),
    )
