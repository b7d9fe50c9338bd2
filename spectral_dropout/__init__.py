"""Spectral dropout (Khan, Hayat and Porikli, 2019) and its relatives, for PyTorch."""

from .classic import ClassicDropout, DropConnect
from .functional import spectral_dropout
from .gaussian import GaussianDropout
from .insertion import Insertion, insert_after
from .layer import SpectralDropout
from .power import Spectrum, spectrum
from .statistics import Prediction, RegressionPrediction
from .uncertainty import mc_predict
from .wavelet import WaveletDropout

__all__ = [
    "ClassicDropout",
    "DropConnect",
    "GaussianDropout",
    "Insertion",
    "Prediction",
    "RegressionPrediction",
    "SpectralDropout",
    "Spectrum",
    "WaveletDropout",
    "insert_after",
    "mc_predict",
    "spectral_dropout",
    "spectrum",
]
