"""A Gaussian process on parameters, which learns how much each of them matters."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from optnet.parameters.parameter import FeatureGroup

Floats = NDArray[np.float64]
Features = Sequence[FeatureGroup]
FITTING_STEPS = 20
# The columns are for the logarithms of a length scale, the variance and the noise. The rows are
# their prior means, their prior deviations, and their lower and upper limits.
_PRIORS = np.array([[0.0, 0.0, -4.0], [1.0, 1.0, 2.0], [-4.0, -3.0, -14.0], [4.0, 4.0, 1.0]])


def distances(some: FeatureGroup, others: FeatureGroup) -> Floats:
    """[one of `some`, one of `others`] -> their squared distance, in the mean over the columns.

    Two values of a column that has no order are 1 apart.
    """
    if some.is_ordered:
        return cdist(some.columns, others.columns, "sqeuclidean") / some.columns.shape[1]
    return cdist(some.columns, others.columns, "hamming")


def _scaled_columns(groups: Features, weights: Floats) -> Floats:
    """Join the ordered groups, so that one product of matrices gives their weighted distances."""
    ordered = (pair for pair in zip(groups, weights, strict=True) if pair[0].is_ordered)
    return np.hstack([one.columns * np.sqrt(w / one.columns.shape[1]) for one, w in ordered])


class GaussianProcess:
    """A Gaussian process with a Matérn 5/2 kernel. Each group of features has a length scale."""

    def __init__(
        self, points: Features, values: Floats, guess: list[float] | None, refits: bool = True
    ) -> None:
        """Fit the process to `values`, which have a mean near 0 and a deviation near 1.

        `guess` is the `log_parameters` of an earlier fit. They are kept unless it `refits`.
        """
        self._points, self._values = points, values
        self._priors = _PRIORS.repeat([len(points), 1, 1], axis=1)
        self.log_parameters = np.array(guess or self._priors[0])
        if refits or not guess:
            self.log_parameters = minimize(
                self._negative_log_posterior,
                self.log_parameters,
                (np.stack([distances(group, group) for group in points], axis=-1), values),
                "L-BFGS-B",
                jac=True,
                bounds=self._priors[2:].T,
                options={"maxfun": FITTING_STEPS},
            ).x
        self.noise = float(np.exp(self.log_parameters[-1]))
        noisy = self._covariance(points, points) + self.noise * np.eye(len(values))
        self._lower = np.linalg.cholesky(noisy)
        self._weights = cho_solve((self._lower, True), values)

    def mean(self, points: Features) -> Floats:
        """Return the predicted mean at each of `points`."""
        return self._weights @ self._covariance(self._points, points)

    def predict(self, points: Features) -> tuple[Floats, Floats]:
        """Return the predicted mean and variance at each of `points`."""
        covariance = self._covariance(self._points, points)
        known = solve_triangular(self._lower, covariance, lower=True, check_finite=False)
        return self._weights @ covariance, np.exp(self.log_parameters[-2]) - (known**2).sum(axis=0)

    def joint_covariance(self, points: Features) -> Floats:
        """The covariance matrix of the predictions at `points`."""
        known = solve_triangular(self._lower, self._covariance(self._points, points), lower=True)
        return self._covariance(points, points) - known.T @ known

    @property
    def explained_share(self) -> float:
        """The share of the values' variance that it predicts, when each is left out in turn."""
        inverse = cho_solve((self._lower, True), np.eye(len(self._values)))
        errors = self._weights / inverse.diagonal()
        return float(1 - np.mean(errors**2) / self._values.var())

    def _covariance(self, some: Features, others: Features) -> Floats:
        """The kernel's matrix between two sets of points, before any value is known."""
        weights = np.exp(-2 * self.log_parameters[:-2])
        squared = np.zeros((len(some[0].columns), len(others[0].columns)))
        for weight, a, b in zip(weights, some, others, strict=True):
            if not a.is_ordered:
                squared += weight * distances(a, b)
        if any(group.is_ordered for group in some):
            x, y = (_scaled_columns(groups, weights) for groups in (some, others))
            squared += ((x**2).sum(axis=1)[:, None] + (y**2).sum(axis=1) - 2 * x @ y.T).clip(0)
        distance = np.sqrt(5 * squared)
        return np.exp(self.log_parameters[-2] - distance) * (1 + distance + distance**2 / 3)

    def _negative_log_posterior(
        self, logs: Floats, gaps: Floats, values: Floats
    ) -> tuple[float, Floats]:
        """Return the loss that fitting minimises, and its gradient, at the log parameters
        `logs`."""
        weights = np.exp(-2 * logs[:-2])
        noise = np.exp(logs[-1])
        distance = np.sqrt(5 * gaps @ weights)
        decay = np.exp(logs[-2] - distance)
        smooth = decay * (1 + distance + distance**2 / 3)
        factor = cho_factor(smooth + noise * np.eye(len(values)), lower=True, check_finite=False)
        inverse = cho_solve(factor, np.eye(len(values)), check_finite=False)
        solved = inverse @ values
        slope = (inverse - np.outer(solved, solved)) / 2  # by each entry of the covariance
        by_length = np.tensordot(slope * decay * (1 + distance) * 5 / 3, gaps) * weights
        gradient = np.append(by_length, [(slope * smooth).sum(), noise * slope.trace()])
        mean, deviation = self._priors[:2]
        deviations = (logs - mean) / deviation
        loss = (
            values @ solved / 2 + np.log(factor[0].diagonal()).sum() + deviations @ deviations / 2
        )
        return loss, gradient + deviations / deviation
