"""A Gaussian process on parameters, which learns how much each of them matters."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.optimize import minimize

Floats = NDArray[np.float64]
FITTING_STEPS = 20
# The columns are for the logarithms of a length scale, the variance and the noise. The rows are
# their prior means, their prior deviations, and their lower and upper limits.
_PRIORS = np.array([[0.0, 0.0, -4.0], [1.0, 1.0, 2.0], [-4.0, -3.0, -14.0], [4.0, 4.0, 1.0]])


class GaussianProcess:
    """A Gaussian process with a Matérn 5/2 kernel, which is fitted when it is built.

    Two values of a parameter that has no order are 1 apart.
    """

    def __init__(
        self, points: Floats, values: Floats, is_ordered: NDArray[Any], guess: list[float] | None
    ) -> None:
        """Fit the process to `values`, which have a mean near 0 and a deviation near 1.

        `guess` is the `log_parameters` of an earlier fit, to start from.
        """
        self._points = points
        self._is_ordered = is_ordered
        self._priors = _PRIORS.repeat([len(is_ordered), 1, 1], axis=1)
        gaps = np.stack(
            [self._squared_gaps(points, points, n) for n in range(len(is_ordered))], axis=-1
        )
        self.log_parameters = minimize(
            self._negative_log_posterior,
            guess or self._priors[0],
            (gaps, values),
            "L-BFGS-B",
            jac=True,
            bounds=self._priors[2:].T,
            options={"maxfun": FITTING_STEPS},
        ).x
        self.noise = float(np.exp(self.log_parameters[-1]))
        noisy = self._covariance(points, points) + self.noise * np.eye(len(points))
        self._lower = np.linalg.cholesky(noisy)
        self._whitened = solve_triangular(self._lower, values, lower=True)

    def predict(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the predicted mean and variance at each of `points`."""
        known = self._whitened_covariance(points)
        return self._whitened @ known, np.exp(self.log_parameters[-2]) - (known**2).sum(axis=0)

    def joint_covariance(self, points: Floats) -> Floats:
        """The covariance matrix of the predictions at `points`."""
        known = self._whitened_covariance(points)
        return self._covariance(points, points) - known.T @ known

    def _whitened_covariance(self, points: Floats) -> Floats:
        """The covariance of the known points with `points`, divided by the Cholesky factor."""
        return solve_triangular(self._lower, self._covariance(self._points, points), lower=True)

    def _squared_gaps(self, some: Floats, others: Floats, axis: int) -> Floats:
        """[one of `some`, one of `others`] -> their squared distance in the parameter `axis`."""
        gaps = some[:, None, axis] - others[None, :, axis]
        return gaps**2 if self._is_ordered[axis] else (gaps != 0).astype(float)

    def _covariance(self, some: Floats, others: Floats) -> Floats:
        """The kernel's matrix between two sets of points, before any value is known."""
        weights = enumerate(np.exp(-2 * self.log_parameters[:-2]))
        distance = np.sqrt(
            5 * sum(weight * self._squared_gaps(some, others, n) for n, weight in weights)
        )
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
