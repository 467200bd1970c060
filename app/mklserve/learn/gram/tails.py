"""Tail sums: a kernel's trace minus its ζ largest eigenvalues.

Eigenvalues come from a block Davidson iteration that starts from the eigenvectors of the kernels
of nearest width, which are nearly the answer. It stops when the *tail sum* is accurate, so the
clustered top of a near-identity kernel, where Lanczos stalls, costs little. Where widths lie close
together most tails are interpolated, so the cost does not grow with their number.

A tail sum's error, as a share of it, is about a twentieth of the fit's `tol`, and at best 1e-5. It
is up to ten times that where the leading eigenvalues nearly coincide.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mklserve.learn.arrays import Array
from mklserve.learn.gram.bank import KernelBank

_DENSE_ROWS = 128  # Up to here a full decomposition is the faster way.
_GUARD_VECTORS = 2  # They notice an eigenvalue that is about to overtake the wanted ones.
_REMEMBERED_KERNELS = 3
_MOST_PASSES = 25
_FINEST = 3e-6  # Of the tail sum.
_SHARE_OF_TOL = 0.05
_FINEST_SPACING = 0.48  # In log gamma: kernels this far apart are always solved.
_STENCIL = 8
_NARROW = 20  # An eigenvalue below this belongs to a few close rows.


@dataclass(frozen=True)
class Spectrum:
    """What is known of one kernel's eigenvalues, on `n_rows` rows."""

    leading: Array
    trace: float
    noise: float  # A tail below this is rounding error.
    n_rows: int

    def usable_zeta(self, zeta: int) -> int:
        """The largest cut, up to `zeta`, that leaves a positive tail."""
        return min(zeta, len(self._tails) - 1)

    def mean_tail(self, zeta: int) -> float:
        """The tail sum over the number of rows; 0 only for a kernel that is zero everywhere."""
        return max(self._tails[self.usable_zeta(zeta)], 0) / self.n_rows

    @cached_property
    def _tails(self) -> list[float]:
        """At each usable cut, from 0."""
        tails = self.trace - np.cumsum(self.leading)
        return [self.trace, *tails[np.minimum.accumulate(tails) > self.noise].tolist()]


def spectra(bank: KernelBank, count: int, size: int, tol: float = 0) -> list[Spectrum]:
    """The `count` leading eigenvalues of every kernel on the first `size` rows, for a fit that
    stops at a gap of `tol`."""
    tolerance = max(_FINEST, _SHARE_OF_TOL * tol)
    found: dict[int, Spectrum] = {}
    for family in bank.families:
        ladders: dict[str, dict[int, float]] = {}
        for position, kernel in zip(family.positions, family.kernels, strict=True):
            ladders.setdefault(kernel.type, {})[position] = float(np.log(kernel.gamma or 1))
        for rungs in ladders.values():
            found |= _Ladder(bank, min(count, size), size, tolerance).climb(rungs)
    return [found[position] for position in range(bank.n_kernels)]


class _Ladder:
    """Kernels that differ only in gamma. A rung is the logarithm of one's gamma."""

    def __init__(self, bank: KernelBank, count: int, size: int, tolerance: float) -> None:
        self._bank, self._count, self._size, self._tolerance = bank, count, size, tolerance
        # An interpolation's error grows with the sixth power of the spacing.
        self._spacing = _FINEST_SPACING * (tolerance / _FINEST) ** (1 / 6)
        self._solved: dict[float, Spectrum] = {}
        self._vectors: dict[float, Array] = {}

    def climb(self, rungs: dict[int, float]) -> dict[int, Spectrum]:
        upwards = sorted(rungs, key=rungs.__getitem__)
        for position in upwards:
            far = rungs[position] >= max(self._solved, default=-np.inf) + self._spacing
            if far or position == upwards[-1]:
                self._solve(position, rungs[position])
        return {
            m: self._solved.get(rungs[m])
            or self._interpolate(m, rungs[m])
            or self._solve(m, rungs[m])
            for m in upwards
        }

    def _blank(self, position: int) -> Spectrum:
        trace = float(self._bank.diagonals[position, : self._size].sum())
        noise = 1e-6 * self._size * self._bank.spreads[position] + 1e-13 * trace
        return Spectrum(np.zeros(0), trace, noise, self._size)

    def _solve(self, position: int, rung: float) -> Spectrum:
        bank, count, size, blank = self._bank, self._count, self._size, self._blank(position)
        if count == 0:
            leading = blank.leading
        elif size <= max(_DENSE_ROWS, 8 * count):
            only = np.eye(1, bank.n_kernels, position)[0]
            leading = np.linalg.eigvalsh(bank.gram(only, size))[::-1][:count]
        else:
            leading, self._vectors[rung] = _davidson(
                bank, position, self._start(rung), count, blank, self._tolerance
            )
        self._solved[rung] = replace(blank, leading=np.maximum(leading, 0))
        return self._solved[rung]

    def _start(self, rung: float) -> Array:
        nearest = sorted(self._vectors, key=lambda other: abs(other - rung))[:_REMEMBERED_KERNELS]
        if not nearest:
            return np.random.default_rng(0).standard_normal(
                (self._count + 2 * _GUARD_VECTORS, self._size)
            )
        others = (self._vectors[other][: self._count] for other in nearest[1:])
        return np.vstack([self._vectors[nearest[0]], *others])

    def _interpolate(self, position: int, rung: float) -> Spectrum | None:
        """None unless polynomials of two degrees agree, which fails where eigenvalues cross."""
        nearest = sorted(self._vectors, key=lambda other: abs(other - rung))[:_STENCIL]
        known = [self._solved[other] for other in nearest]
        if len(known) < _STENCIL or any(s.usable_zeta(self._count) < self._count for s in known):
            return None
        logs = np.log([spectrum.trace - np.cumsum(spectrum.leading) for spectrum in known])
        offsets = np.array(nearest) - rung
        fine, coarse = (
            np.linalg.lstsq(np.vander(offsets[:n], increasing=True), logs[:n])[0][0]
            for n in (_STENCIL, _STENCIL - 2)
        )
        if np.abs(fine - coarse).max() > 2 * self._tolerance:
            return None
        blank = self._blank(position)
        return replace(blank, leading=-np.diff(np.exp(fine), prepend=blank.trace))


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
    bank: KernelBank, position: int, start: Array, count: int, blank: Spectrum, tolerance: float
) -> tuple[Array, Array]:
    size = blank.n_rows
    basis = images = np.zeros((0, size))
    fresh, looked_for_clumps = np.vstack([np.ones(size), start]), False
    for _ in range(_MOST_PASSES):
        fresh = _orthonormal(fresh, basis)
        if not len(fresh):
            break
        basis, images = (
            np.vstack([basis, fresh]),
            np.vstack([images, bank.multiply(position, fresh)]),
        )
        projected = basis @ images.T
        values, rotation = np.linalg.eigh((projected + projected.T) / 2)
        values, rotation = values[::-1], rotation[:, ::-1][:, : count + _GUARD_VECTORS].T
        vectors = rotation @ basis
        fresh = rotation @ images - values[: len(rotation), None] * vectors
        residuals = np.linalg.norm(fresh, axis=1)
        allowed = max(tolerance * (blank.trace - values[:count].sum()), blank.noise / 100)

        # A narrow kernel's top eigenvectors sit on clumps of close rows, and no residual points
        # from one clump to another. The largest row sums do, and they bound the eigenvalues.
        if not looked_for_clumps and values[count - 1] < _NARROW * blank.trace / size:
            looked_for_clumps, row_sums = True, basis.sum(axis=1) @ images
            if (
                values[0] < 4 * _NARROW * blank.trace / size
                and row_sums.max() > values[count - 1] + allowed
            ):
                clumps = np.argsort(-row_sums)[: 4 * count + 4]
                fresh = np.vstack([fresh, clumps[:, None] == np.arange(size)])
                continue
        # A Ritz value is off by its residual, or by residual² / gap once it stands apart.
        gaps = values[:count] - values[len(rotation) - 1] - residuals[-1]
        errors = residuals[:count] ** 2 / np.maximum(np.maximum(gaps, residuals[:count]), 1e-300)
        if errors.sum() <= allowed:
            break
    return values[:count], vectors
