"""A Gaussian process on parameters, which learns how much each of them matters."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.optimize import minimize

Floats = NDArray[np.float64]
FITTING_STEPS = 20
# Of the logarithms of each length scale, the variance and the noise: means, deviations, limits
_PRIORS = np.array([[0.0, 0.0, -4.0], [1.0, 1.0, 2.0], [-4.0, -3.0, -14.0], [4.0, 4.0, 1.0]])


class GaussianProcess:
    """With a Matérn 5/2 kernel. Two choices that have no order are 1 apart."""

    def __init__(
        self, points: Floats, values: Floats, is_ordered: NDArray[Any], guess: list[float] | None
    ) -> None:
        """`values` have a mean near 0 and a deviation near 1. `guess` is an earlier `fitted`."""
        self._points, self._is_ordered = points, is_ordered
        self._priors = _PRIORS.repeat([len(is_ordered), 1, 1], axis=1)
        gaps = np.stack([self._gaps(points, points, n) for n in range(len(is_ordered))], axis=-1)
        self.fitted = minimize(
            self._surprise,
            guess or self._priors[0],
            (gaps, values),
            "L-BFGS-B",
            jac=True,
            bounds=self._priors[2:].T,
            options={"maxfun": FITTING_STEPS},
        ).x
        self.noise = float(np.exp(self.fitted[-1]))
        noisy = self._covariance(points, points) + self.noise * np.eye(len(points))
        self._lower = np.linalg.cholesky(noisy)
        self._whitened = solve_triangular(self._lower, values, lower=True)

    def predict(self, points: Floats) -> tuple[Floats, Floats]:
        """The mean and the variance at each."""
        known = self._explained(points)
        return self._whitened @ known, np.exp(self.fitted[-2]) - (known**2).sum(axis=0)

    def joint_covariance(self, points: Floats) -> Floats:
        known = self._explained(points)
        return self._covariance(points, points) - known.T @ known

    def _explained(self, points: Floats) -> Floats:
        return solve_triangular(self._lower, self._covariance(self._points, points), lower=True)

    def _gaps(self, some: Floats, others: Floats, axis: int) -> Floats:
        gaps = some[:, None, axis] - others[None, :, axis]
        return gaps**2 if self._is_ordered[axis] else (gaps != 0).astype(float)

    def _covariance(self, some: Floats, others: Floats) -> Floats:
        weights = enumerate(np.exp(-2 * self.fitted[:-2]))
        apart = np.sqrt(5 * sum(weight * self._gaps(some, others, n) for n, weight in weights))
        return np.exp(self.fitted[-2] - apart) * (1 + apart + apart**2 / 3)

    def _surprise(self, logs: Floats, gaps: Floats, values: Floats) -> tuple[float, Floats]:
        """The negative logarithm of the posterior, and its gradient."""
        weights, noise = np.exp(-2 * logs[:-2]), np.exp(logs[-1])
        apart = np.sqrt(5 * gaps @ weights)
        decay = np.exp(logs[-2] - apart)
        smooth = decay * (1 + apart + apart**2 / 3)
        factor = cho_factor(smooth + noise * np.eye(len(values)), lower=True, check_finite=False)
        inverse = cho_solve(factor, np.eye(len(values)), check_finite=False)
        pulls = inverse @ values
        slope = (inverse - np.outer(pulls, pulls)) / 2  # by each entry of the covariance
        by_length = np.tensordot(slope * decay * (1 + apart) * 5 / 3, gaps) * weights
        gradient = np.append(by_length, [(slope * smooth).sum(), noise * slope.trace()])
        mean, deviation = self._priors[:2]
        off = (logs - mean) / deviation
        surprise = values @ pulls / 2 + np.log(factor[0].diagonal()).sum() + off @ off / 2
        return surprise, gradient + off / deviation
