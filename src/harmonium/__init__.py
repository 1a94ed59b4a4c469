"""Boltzmann machines: fast to train and sample, with likelihoods that can be trusted.

The names in ``__all__`` are the public interface. Each is imported when first used, so that the
command line can answer without waiting for PyTorch.
"""

# ruff: noqa: F403, F405
from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"
__all__ = [
    "BM",
    "CD",
    "DBM",
    "DBN",
    "PCD",
    "RBM",
    "Bernoulli",
    "Binomial",
    "Categorical",
    "Dataset",
    "Diagnosis",
    "DivergenceError",
    "Estimate",
    "Gaussian",
    "Gibbs",
    "History",
    "ParallelTempering",
    "Predictor",
    "PseudoLikelihood",
    "RatioMatching",
    "ReliabilityWarning",
    "Selection",
    "Spin",
    "alone",
    "autofit",
    "backend",
    "bars_and_stripes",
    "check_output",
    "contact_table",
    "contacts",
    "describe",
    "diagnose",
    "digits",
    "fine_tune",
    "fit",
    "impute",
    "impute_file",
    "infer",
    "load",
    "log_likelihood",
    "log_partition",
    "mean_field",
    "mutation_table",
    "mutations",
    "parity",
    "pseudo_likelihood",
    "read_alignment",
    "read_clamps",
    "read_ising",
    "read_table",
    "report",
    "sample",
    "save",
    "sequence_weights",
    "split",
    "statistics",
    "trajectory",
    "units_for",
    "units_named",
    "write_alignment",
    "write_ising",
    "write_table",
]

if TYPE_CHECKING:
    from harmonium._data.digits import digits
    from harmonium._public import *
    from harmonium._report.write import report
else:
    _APART = {"digits": "_data.digits", "report": "_report.write"}  # scikit-learn and Matplotlib

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"harmonium.{_APART.get(name, '_public')}"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
