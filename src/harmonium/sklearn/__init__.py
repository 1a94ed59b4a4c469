"""Boltzmann machines as scikit-learn estimators.

`BernoulliRBM` replaces scikit-learn's class of that name. The others take any table, and keep the
trained Harmonium model as ``model_``.
"""

from harmonium.sklearn._bernoulli import BernoulliRBM
from harmonium.sklearn._density import BoltzmannDensity
from harmonium.sklearn._imputer import BoltzmannImputer
from harmonium.sklearn._predictors import BoltzmannClassifier, BoltzmannRegressor
from harmonium.sklearn._transformer import BoltzmannTransformer

__all__ = [
    "BernoulliRBM",
    "BoltzmannClassifier",
    "BoltzmannDensity",
    "BoltzmannImputer",
    "BoltzmannRegressor",
    "BoltzmannTransformer",
]
