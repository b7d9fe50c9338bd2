"""Running statistics of Monte Carlo passes (Eq. 25-26). Each `add` takes a stack of passes."""

from typing import NamedTuple

import torch
from torch import Tensor

from .cache import get_working_dtype


class Prediction(NamedTuple):
    """Only `mean` has the class axis: for logits (N, K), the other fields are (N,)."""

    mean: Tensor  # the mean of the softmax outputs (Eq. 25)
    variance: Tensor  # the trace of their covariance (Eq. 26)
    vote: Tensor  # the class predicted most often; of several, the one with the higher mean
    entropy: Tensor  # of the mean, in nats
    mutual_information: Tensor  # the entropy of the mean less the mean entropy


class RegressionPrediction(NamedTuple):
    """Both fields have the shape of the model's output."""

    mean: Tensor
    variance: Tensor


class ValueStatistics:
    """The mean and variance of each element, by Welford's method for blocks of passes."""

    def __init__(self, like: Tensor) -> None:
        self.count = 0
        self.mean = torch.zeros_like(like, dtype=get_working_dtype(like))
        self.squared_deviations = torch.zeros_like(self.mean)

    def add(self, values: Tensor) -> None:
        self.count += len(values)
        deviations = values - self.mean
        self.mean += deviations.sum(0) / self.count
        self.squared_deviations += (deviations * (values - self.mean)).sum(0)

    def summarize(self) -> RegressionPrediction:
        return RegressionPrediction(self.mean, self.squared_deviations.clamp(min=0) / self.count)


class ClassStatistics:
    """Statistics of class scores, which lie along `axis` of a pass."""

    def __init__(self, like: Tensor, axis: int, from_logits: bool) -> None:
        self.axis = axis % like.ndim - like.ndim  # counted from the end, it also suits a stack
        self.from_logits = from_logits
        self.probabilities = ValueStatistics(like)
        self.entropy_sum, self.votes = (torch.zeros_like(self.probabilities.mean) for _ in range(2))
        self.are_scores_normalized = like.new_ones((), dtype=torch.bool)

    def add(self, scores: Tensor) -> None:
        tolerance = max(1e-4, torch.finfo(scores.dtype).eps)
        scores = scores.to(self.votes.dtype)
        sums_to_one = (scores.sum(self.axis) - 1).abs() <= tolerance
        self.are_scores_normalized &= (sums_to_one & (scores.amin(self.axis) >= 0)).all()
        probabilities = scores.softmax(self.axis) if self.from_logits else scores
        self.probabilities.add(probabilities)
        self.entropy_sum += torch.special.entr(probabilities).sum(0)
        winners = scores.argmax(self.axis).movedim(0, self.axis)
        self.votes.scatter_add_(self.axis, winners, torch.ones_like(winners, dtype=scores.dtype))

    def summarize(self) -> Prediction:
        mean, variances = self.probabilities.summarize()
        entropy = torch.special.entr(mean).sum(self.axis)
        mean_entropy = self.entropy_sum.sum(self.axis) / self.probabilities.count
        is_most_voted = self.votes == self.votes.amax(self.axis, keepdim=True)
        return Prediction(
            mean=mean,
            variance=variances.sum(self.axis),
            vote=torch.where(is_most_voted, mean, -1).argmax(self.axis),
            entropy=entropy,
            mutual_information=(entropy - mean_entropy).clamp(min=0),
        )
