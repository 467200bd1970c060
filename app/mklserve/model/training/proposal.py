"""The one place that guesses about a table: what each column is and what role it has, and how the
rows are tied. The caller's options always win, and with `as_given` nothing is guessed."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from mklserve.data.columns.detection import InputColumns, input_positions
from mklserve.data.columns.schema import Schema
from mklserve.data.limits import Limits
from mklserve.data.study.labels import follow_up_beside
from mklserve.data.study.roles import Roles
from mklserve.data.tables.cells import Cells
from mklserve.data.tables.spelling import lookalikes
from mklserve.learn.parallel import single_threaded_blas
from mklserve.learn.samples import Tie
from mklserve.learn.selection.plan import evaluates, tunes
from mklserve.model.events import answering_columns
from mklserve.model.training.features import Features, read_features
from mklserve.model.training.rows import Division, divide
from mklserve.model.training.spellings import merged_spellings
from mklserve.model.training.stated_ties import repeating_ids, stated_ties
from mklserve.model.training.study import Study, named_columns
from mklserve.model.training.ties import find_ties
from mklserve.notices import Notice, notice
from mklserve.options import FitOptions


@dataclass(frozen=True)
class Proposal:
    schema: Schema  # Each column's kind, and why it is left out or doubtful.
    division: Division  # The classes, the ties, and the rows that are held out.
    features: Features  # Ties show only among encoded rows, so those are kept for training.
    notices: list[Notice]


def inspect(
    study: Study,
    cells: Cells,
    roles: Roles,
    labelled: Division,
    options: FitOptions,
    limits: Limits,
) -> Proposal:
    table, notices = cells.table, list[Notice]()
    positions = input_positions(table, roles.target)
    kept = {positions[n] for n in named_columns([table.names[p] for p in positions], options)}
    if not options.as_given:
        taken = kept | roles.set_aside.keys()
        free = [position for position in positions if position not in taken]
        leaks = _outcome_columns(cells, roles, labelled, free, options)
        roles = replace(roles, left_out={**roles.left_out, **leaks})
    ids = [] if options.as_given else repeating_ids(cells, roles, labelled)
    unasked = [each for each in ids if each.position not in kept]
    roles = roles.without([each.position for each in unasked if each.of_subjects], "subject")
    likeliest = [each for each in ids if each.of_subjects or each.position not in kept][-1:]
    ties = stated_ties(cells, roles, labelled.train, next(iter(likeliest), None), options, limits)
    division = divide(labelled, ties, options)
    features = read_features(study, cells, roles, division, options, limits)
    if not (options.as_given or labelled.labels.are_classes) and lookalikes(
        labelled.labels.classes
    ):
        labels = merged_spellings(labelled.labels, features, notices)
        labelled, division = replace(labelled, labels=labels), replace(division, labels=labels)

    names = [table.names[each.position] for each in unasked]
    has_splits = options.holdout or tunes(options) or evaluates(options)
    is_tested = has_splits and options.looks_for_ties
    if ties.may_be_overruled and not options.as_given and (is_tested or table.origin.named):
        # Held-out rows are searched too, since their ties to the others make them easy.
        rows = np.sort(np.append(features.rows, division.held_out))
        with single_threaded_blas():
            found, tying = find_ties(
                features, rows, division.labels.codes[rows], options.n_folds, options.params.seed
            )
        names += tying
        if found and is_tested:
            division = divide(labelled, found, options)
            if options.holdout:  # Other rows train now, and only those may decide the encoding.
                features = read_features(study, cells, roles, division, options, limits)
    schema = _with_doubts(features.schema, {*names} - {table.names[p] for p in kept}, options)
    doubtful = [schema.names[position] for position in schema.doubtful]
    if (tie := division.ties.tie) and tie.was_found and not _is_routine(tie, doubtful):
        notices.append(_tie_notice(tie))
    return Proposal(schema, division, features, notices)


def _outcome_columns(
    cells: Cells, roles: Roles, labelled: Division, free: list[int], options: FitOptions
) -> dict[int, str]:
    """Those of the `free` columns that give an event away, and why."""
    if labelled.outcomes:
        return answering_columns(cells, labelled.outcomes, free)
    table, names = cells.table, cells.table.names
    dropped = InputColumns(table, roles.target).select(options.drop, "drop")
    others = [names[p] for p in sorted({*free} - {*dropped}) if p < len(table.own_names)]
    found = follow_up_beside(labelled.labels, names[roles.target], others)
    return {} if found is None else {names.index(found): "follow-up"}


def _with_doubts(schema: Schema, names: Collection[str], options: FitOptions) -> Schema:
    """With the used columns that may name subjects. There must be a model without the doubtful
    columns, so each view needs another column; and a panel picks its own."""
    named = {p: "names" for p in schema.used if schema.named and schema.names[p] in names}
    doubtful = {} if options.panel else dict(sorted({**named, **schema.doubtful}.items()))
    for parts in schema.views.values() if doubtful else ():
        if doubtful.keys() >= {*parts.columns}:
            doubtful = {p: doubt for p, doubt in doubtful.items() if p not in parts.columns}
    return replace(schema, doubtful=doubtful if {*schema.used} - {*doubtful} else {})


def _is_routine(tie: Tie, doubtful: Collection[str]) -> bool:
    """A tie by a doubtful column needs no notice, since the doubtful columns' notice covers it."""
    return tie.kind == "column" and tie.column in doubtful


def _tie_notice(tie: Tie) -> Notice:
    what = {
        "column": f"their {tie.column!r}",
        "stem": f"a part of their {tie.column!r}",
        "copies": f"the {tie.column!r} and the class of others" if tie.column else "others",
    }
    code = "tied_by_column" if tie.kind == "stem" else f"tied_by_{tie.kind}"
    return notice(code, column=tie.column, what=what.get(tie.kind))
