"""Tail sums: a kernel's trace minus its ζ largest eigenvalues.

Eigenvalues come from a block Davidson iteration that starts from the eigenvectors of the kernels
before it; along a ladder of widths these are nearly the answer. It stops when the *tail sum* is
accurate, so the clustered top of a near-identity kernel, where Lanczos stalls, costs little.
"""

from dataclasses import dataclass

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.bank import KernelBank

_DENSE_ROWS = 128  # Up to here a full decomposition is the faster way.
_GUARD_VECTORS = 2  # They notice an eigenvalue that is about to overtake the wanted ones.
_REMEMBERED_KERNELS = 3
_MOST_PASSES = 25


@dataclass(frozen=True)
class Spectrum:
    """What is known of one kernel's eigenvalues, on `n_rows` rows."""

    leading: Array
    trace: float
    noise: float  # A tail below this is rounding error.
    n_rows: int

    def usable_zeta(self, zeta: int) -> int:
        """The largest cut, up to `zeta`, that leaves a positive tail."""
        tails = self.trace - np.cumsum(self.leading[:zeta])
        return int(np.count_nonzero(np.minimum.accumulate(tails) > self.noise))

    def mean_tail(self, zeta: int) -> float:
        """The tail sum over the number of rows; 0 only for a kernel that is zero everywhere."""
        tail = self.trace - float(self.leading[: self.usable_zeta(zeta)].sum())
        return max(tail, 0) / self.n_rows


def spectra(bank: KernelBank, count: int, size: int, tolerance: float = 2e-6) -> list[Spectrum]:
    """The `count` leading eigenvalues of every kernel, on the first `size` rows."""
    found: dict[int, Spectrum] = {}
    count = min(count, size)
    for family in bank.families:
        remembered: list[Array] = []
        for position in sorted(family.positions, key=lambda m: -bank.offsets[m]):
            only = np.eye(1, bank.n_kernels, position)[0]
            trace = float(bank.diagonals[position, :size].sum())
            noise = 1e-6 * size * bank.spreads[position] + 1e-13 * trace
            if count == 0:
                leading = np.zeros(0)
            elif size <= max(_DENSE_ROWS, 8 * count):
                leading = np.linalg.eigvalsh(bank.gram(only, size))[::-1][:count]
            else:
                start = _starting_vectors(remembered, count, size)
                leading, vectors = _davidson(bank, only, start, count, trace, noise, tolerance)
                remembered = [vectors, *remembered][:_REMEMBERED_KERNELS]
            found[position] = Spectrum(np.maximum(leading, 0), trace, noise, size)
    return [found[position] for position in range(bank.n_kernels)]


def _starting_vectors(remembered: list[Array], count: int, size: int) -> Array:
    rng = np.random.default_rng(len(remembered))
    if not remembered:
        return np.vstack([np.ones(size), rng.standard_normal((count + _GUARD_VECTORS + 2, size))])
    latest, *older = remembered
    return np.vstack([latest, *(vectors[:count] for vectors in older), rng.standard_normal(size)])


def _orthonormal(vectors: Array, basis: Array) -> Array:
    """An orthonormal basis of what `vectors` add to `basis`; both hold one vector a row."""
    for _ in range(2):  # Once is not enough when the vectors are nearly dependent.
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        vectors = vectors / np.maximum(lengths, 1e-300)
        vectors -= (vectors @ basis.T) @ basis
        values, rotation = np.linalg.eigh(vectors @ vectors.T)
        independent = values > 1e-13
        vectors = (rotation[:, independent] / np.sqrt(values[independent])).T @ vectors
    return vectors


def _davidson(
    bank: KernelBank,
    only: Array,
    fresh: Array,
    count: int,
    trace: float,
    noise: float,
    tolerance: float,
) -> tuple[Array, Array]:
    basis = images = np.zeros((0, fresh.shape[1]))
    for _ in range(_MOST_PASSES):
        fresh = _orthonormal(fresh, basis)
        if not len(fresh):
            break
        basis, images = np.vstack([basis, fresh]), np.vstack([images, bank.multiply(only, fresh)])
        projected = basis @ images.T
        values, rotation = np.linalg.eigh((projected + projected.T) / 2)
        values, rotation = values[::-1], rotation[:, ::-1][:, : count + _GUARD_VECTORS].T
        vectors = rotation @ basis
        fresh = rotation @ images - values[: len(rotation), None] * vectors
        residuals = np.linalg.norm(fresh, axis=1)
        # A Ritz value is off by its residual, or by residual² / gap once it stands apart.
        gaps = values[:count] - values[len(rotation) - 1] - residuals[-1]
        errors = residuals[:count] ** 2 / np.maximum(np.maximum(gaps, residuals[:count]), 1e-300)
        if errors.sum() <= max(tolerance * (trace - values[:count].sum()), noise / 100):
            break
    return values[:count], vectors
