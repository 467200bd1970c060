"""The columns that did most for each row's label.

A quick estimate for all the features picks the candidates. Each candidate's effect is then measured
exactly, by predicting the row again with that column at its typical value. A gap is a
reason only in a column where training saw enough of them to learn what they mean.
"""

from collections.abc import Sequence
from functools import cache
from itertools import islice
from typing import Any

import numpy as np
from scipy import sparse

from mklserve.data.tables.cells import Cells
from mklserve.errors import InvalidInputError
from mklserve.learn.arrays import Array, Matrix, dense
from mklserve.learn.classifier import Term, weighted_scores
from mklserve.learn.donors import USUAL_GAPS
from mklserve.learn.evidence.effects import contrasts, feature_effects
from mklserve.learn.evidence.familiarity import typical_row
from mklserve.learn.parallel import single_threaded_blas, spans
from mklserve.learn.routing import Scored
from mklserve.model.predicting.reading import NewRows
from mklserve.model.state import ModelState

_FEWEST_CANDIDATES = 16
_LEAST_LEAD = 0.02
_ENTRIES_AT_ONCE = 4_000_000


def reasons(
    state: ModelState,
    rows: NewRows,
    first_row: int,
    features: Matrix,
    scored: Scored,
    choices: Array,
    count: int,
) -> list[list[dict[str, Any]]]:
    """For the block of `rows` that begins at `first_row` and has these features."""
    schema = state.schema
    if not schema.used:
        raise InvalidInputError(
            "explain: precomputed kernels have no columns; ask for contributions."
        )
    support = state.classifier.expansion.regions[0].support
    known = state.familiarity.reference if state.familiarity else support
    typical, contrast = np.zeros(len(schema.owners)), contrasts(scored.scores, choices)
    typical[: known.shape[1]] = typical_row(known)[: len(typical)]
    # A word is a reason by itself; the other features count with the rest of their column.
    keys = np.where(schema.roles == "words", -1 - np.arange(len(typical)), schema.owners)
    _, firsts, part_of = np.unique(keys, return_index=True, return_inverse=True)
    nameable = schema.roles[firsts] != "letters"
    n_candidates = min(len(firsts), max(2 * count, _FEWEST_CANDIDATES))
    step = min(256, _ENTRIES_AT_ONCE // (n_candidates * features.shape[1]))
    value_of = _Values(state, rows)
    often_empty = {c.name for c in schema.columns if c.missing >= USUAL_GAPS * state.summary.n_rows}
    found: list[list[dict[str, Any]]] = [[] for _ in choices]
    with single_threaded_blas():
        all_terms = state.classifier.terms(scored)
        answered = np.flatnonzero(sum((term.shares for term in all_terms), np.zeros(len(choices))))
        readable = np.setdiff1d(answered, [row - first_row for row in rows.errors])
        readable = readable[~_is_toss_up(state, scored)[readable]]
        for block in spans(len(readable), step):
            some = readable[block]
            terms = [Term(scorer, shares[some]) for scorer, shares in all_terms]
            parts, effects = _measure(
                terms, features[some], typical, contrast[some], part_of, nameable, n_candidates
            )
            for row, own, sizes in zip(some, firsts[parts], effects, strict=True):
                named = (
                    {**value_of(first_row + row, own[i]), "effect": float(sizes[i])}
                    for i in np.argsort(-sizes, kind="stable")
                    if np.isfinite(sizes[i]) and (sizes[i] or schema.roles[own[i]] != "words")
                )
                telling = (r for r in named if r["value"] is not None or r["column"] in often_empty)
                found[row] = [*islice(telling, count)]
    return found


def _is_toss_up(state: ModelState, scored: Scored) -> Array:
    """Whether all the classes are about equally likely, so that no column is a reason."""
    if state.classifier.calibration is None:
        return np.asarray(np.ptp(scored.scores, axis=1) == 0)
    return np.asarray(np.ptp(scored.probabilities(), axis=1) < _LEAST_LEAD)


def _measure(
    terms: Sequence[Term],
    rows: Matrix,
    typical: Array,
    contrast: Array,
    part_of: Array,
    nameable: Array,
    n_candidates: int,
) -> tuple[Array, Array]:
    """Each row's candidate parts and their effects; -inf for a part that is not read for it."""
    n_rows, width = rows.shape[0], len(typical)
    estimates, is_read = np.zeros((2, n_rows, width))
    for scorer, shares in terms:
        using = np.flatnonzero(shares)
        for expansion, members in scorer.pieces(rows[using]) if len(using) else ():
            some = using[members]
            for family, effects in feature_effects(expansion, rows[some], typical, contrast[some]):
                cells = np.ix_(some, family.scaler.features)
                estimates[cells] += shares[some, None] * effects
                is_read[cells] = 1
    summing = sparse.csr_array((np.ones(width), (np.arange(width), part_of)))
    estimates = np.where(
        nameable & (is_read @ summing > 0), np.nan_to_num(estimates @ summing), -np.inf
    )
    parts = np.argpartition(-estimates, n_candidates - 1, axis=1)[:, :n_candidates]

    changed = np.repeat(dense(rows), n_candidates, axis=0)
    np.copyto(changed[:, :width], typical, where=parts.reshape(-1, 1) == part_of)
    changed = sparse.csr_array(changed) if sparse.issparse(rows) else changed
    repeated = [Term(scorer, np.repeat(shares, n_candidates)) for scorer, shares in terms]
    scores = weighted_scores(repeated, changed, contrast.shape[1])
    falls = weighted_scores(terms, rows, contrast.shape[1])[:, None] - scores.reshape(
        n_rows, n_candidates, -1
    )
    effects = np.einsum("rck,rk->rc", falls, contrast).round(12)
    return parts, np.where(np.take_along_axis(estimates, parts, 1) > -np.inf, effects, -np.inf)


class _Values:
    """The `column` and `value` of a reason, from its row and one of its features."""

    def __init__(self, state: ModelState, rows: NewRows) -> None:
        self._schema, self._rows = state.schema, rows
        self._texts = cache(self._column_texts)

    def __call__(self, row: int, feature: int) -> dict[str, Any]:
        schema, position = self._schema, int(self._schema.owners[feature])
        value: object
        if schema.roles[feature] == "words":
            value = schema.worded[position].words[
                int(feature - np.argmax(schema.owners == position))
            ]
        elif schema.columns[position].kind == "numeric":
            encoded, features = self._rows.encoded, self._rows.features
            # Counts are shown as they were sent, and not as shares.
            number = float(
                features[row : row + 1][0, feature]
                if encoded is None
                else encoded.values[row, encoded.places[feature]]
            )
            value = None if np.isnan(number) else number
            if value is None and position in schema.worded:  # It may hold a code or a word.
                value = self._texts(position)[row].as_py()
        else:
            value = self._texts(position)[row].as_py()
        return {"column": schema.names[position], "value": value}

    def _column_texts(self, position: int) -> Any:
        match = self._rows.match
        assert match is not None
        return Cells(match.table, self._schema.plan.missing).texts(match.sources[position])
