"""Small made-up studies whose truth is known."""

import numpy as np
import pandas as pd

QUICK = {"kernels": [{"type": "rbf", "width": 1}], "algorithm": "conv-mkl"}
FIXED = {**QUICK, "params": {"alpha": 0.01}, "evaluate": True}


def layers(n=150, seed=0, shift=2.0):
    """Labels, and three views by id: `rna` and `protein` each tell the class, `noise` does not."""
    rng = np.random.default_rng(seed)
    ids, codes = pd.Index([f"s{seed}-{i}" for i in range(n)], name="sample"), np.arange(n) % 3

    def view(strength, prefix):
        values = rng.normal(size=(n, 6)) + 5
        values[np.arange(n), codes] += strength
        values[np.arange(n), codes + 3] += strength
        return pd.DataFrame(values.round(3), ids, [f"{prefix}{j}" for j in range(6)])

    views = {"rna": view(shift, "g"), "protein": view(shift, "g"), "noise": view(0, "n")}
    return pd.Series(np.array(["a", "b", "c"])[codes], ids, name="label"), views


def replicates(subjects=40, copies=3, columns=20, seed=0):
    """Labels of pure chance, one for each subject."""
    rng = np.random.default_rng(seed)
    X = np.repeat(rng.normal(size=(subjects, columns)), copies, axis=0)
    y = np.repeat(rng.permutation(subjects) % 2, copies)
    return X + 0.1 * rng.normal(size=X.shape), y, np.repeat(np.arange(subjects), copies)


def mixed_frame(n=90, seed=0):
    """Every kind of column. A gap in `dose` tells class b, and `colour` tells class c."""
    rng = np.random.default_rng(seed)
    label = np.array(["a", "b", "c"])[np.arange(n) % 3]
    return pd.DataFrame(
        {
            "size": rng.normal(size=n).round(3),
            "dose": np.where(label == "b", np.nan, rng.normal(size=n).round(3)),
            "count": rng.integers(5, size=n),
            "colour": np.where(label == "c", "red", rng.choice(["blue", "grey"], n)),
            "smoker": rng.random(n) < 0.5,
            "seen": [f"2024-01-{day:02}" for day in rng.integers(1, 28, n)],
            "label": label,
        }
    )
