"""Slow, obvious twins of the fast paths, built on scikit-learn and SciPy alone."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise


def kernel(spec, A, B):
    kind = spec["type"]
    parameters = {name: spec[name] for name in ("gamma", "degree", "coef0") if name in spec}
    if kind == "exponential":
        return np.exp(-spec["gamma"] * cdist(A, B))
    if kind == "intersection":
        return np.minimum(A[:, None], B[None]).sum(axis=2)
    if kind in ("jaccard", "tanimoto"):
        return 1 - cdist(A > 0, B > 0, "jaccard")
    return pairwise.pairwise_kernels(A, B, metric=kind, **parameters)


def tail_sum(gram, zeta):
    return np.linalg.eigvalsh(gram)[::-1][zeta:].sum()


def certificate(grams, A, mu, y, alpha, p, thresholds):
    """The primal and dual objectives, straight from their definitions."""
    theta = np.sqrt([max(np.trace(A.T @ gram @ A), 0) for gram in grams])
    scores = sum(weight * gram for weight, gram in zip(mu, grams, strict=True)) @ A
    hinge = [
        max(0, 1 - row[own] + np.delete(row, own).max()) for row, own in zip(scores, y, strict=True)
    ]
    norms = mu * theta
    primal = np.mean(hinge) + alpha / 2 * np.linalg.norm(norms, p) ** 2 + thresholds @ norms
    q = np.inf if p == 1 else p / (p - 1)

    def dual(shrink):
        excess = np.maximum(shrink * theta - thresholds, 0)
        return shrink * A[np.arange(len(y)), y].sum() - np.linalg.norm(excess, q) ** 2 / (2 * alpha)

    return primal, max(map(dual, np.linspace(0.99, 1, 5001)))
