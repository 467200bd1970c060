"""What a user is told beside a result. Each notice has a stable code; its text is free to change.

Nothing may read a notice's text: an interface filters or rewords by `code` and `fields`.
"""

import string
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

UNCODED = "uncoded"  # Stored by a release that had no codes.
_LONGEST_LIST = 50
# Two readings of the data differ, so these are refused; the first only in files that come new.
GUESSES_AT_A_FILE = ("point_in_doubt", "cls_numbering")
GUESSES_AT_CELLS = (
    "date_orders_differ",
    "decimal_marks_differ",
    "signs_differ",
    "libsvm_numbering",
)
Remark = NotConverged = str  # What release 2's pickled replies call their warnings.


@dataclass(frozen=True)
class Notice:
    code: str
    message: str
    """The finding, and then its remedy in the API's words if it has one."""
    finding: str
    """For a reader who has other controls than the API's fields."""
    fields: dict[str, Any] = field(default_factory=dict)
    """The facts in the message. A list holds its first 50 items."""
    routine: bool = False
    """Whether it only says what was done, and needs no attention."""

    def __post_init__(self) -> None:
        if self.code in WORDINGS:  # Also for one that was stored.
            object.__setattr__(self, "routine", WORDINGS[self.code].routine)

    @classmethod
    def uncoded(cls, message: str) -> "Notice":
        return cls(UNCODED, message, message)

    def about(self, prefix: str, **fields: Any) -> "Notice":
        message, finding = (f"{prefix}: {text}" for text in (self.message, self.finding))
        return replace(self, message=message, finding=finding, fields=self.fields | fields)

    def worded(self, remedies: Mapping[str, str]) -> str:
        """With an interface's own remedy, where it has one."""
        own = remedies.get(self.code)
        return self.message if own is None else f"{self.finding} {own}"


def notice(code: str, **fields: Any) -> Notice:
    wording, words = WORDINGS[code], _Words()
    finding, remedy = (words.format(text, **fields) for text in (wording.finding, wording.remedy))
    kept = {n: v[:_LONGEST_LIST] if isinstance(v, list) else v for n, v in fields.items()}
    return Notice(code, f"{finding} {remedy}".rstrip(), finding, kept)


def of_one_row(code: str, **fields: Any) -> str:
    return _Words().format(WORDINGS[code].of_row, **fields)


def left_out_notices(columns: Iterable[tuple[str, str]]) -> list[Notice]:
    """From each column's name, and why it is left out. What the user has stated needs none."""
    by_code: dict[str, list[str]] = {}
    for name, why in columns:
        if code := ROLES[why].code:
            by_code.setdefault(code, []).append(name)
    return [notice(code, columns=names) for code, names in by_code.items()]


def as_fields(notices: Iterable[Notice]) -> dict[str, list[Any]]:
    """The JSON of a reply's `warnings` and `notices`."""
    found = sorted(notices, key=lambda each: each.routine)
    warnings = [each.message for each in found if not each.routine]
    return {"warnings": warnings, "notices": [dict(vars(each)) for each in found]}


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote the first few names, and count the rest."""
    names = list(names)
    shown = ", ".join(
        repr(name if len(str(name)) < 60 else f"{name!s:.57}…") for name in names[:most]
    )
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


class _Words(string.Formatter):
    """{names} and {names:3} give a listing; {rows:#row} counts, as "1 row" or "2 rows"."""

    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec.startswith("#"):
            count = len(value) if isinstance(value, list) else value
            return counted(count, *format_spec[1:].split("|"))
        if isinstance(value, list):
            return listing(value, int(format_spec or 8))
        return format(value, format_spec)


class Wording(NamedTuple):
    finding: str  # With any advice that holds in every interface.
    remedy: str = ""  # Advice that names a field of the API.
    routine: bool = False
    of_row: str = ""  # What each row that it is about is told.


class Role(NamedTuple):
    reason: str
    code: str | None = None  # Of the notice that names such columns.


# Why a column is left out, or is doubtful.
ROLES = {
    "identifier": Role("It tells the rows apart, and measures nothing.", "identifiers_left_out"),
    "subject": Role("It names people or samples.", "identifiers_left_out"),
    "recoded": Role("Each of its values has just one class.", "recoded_left_out"),
    "duration copy": Role("It repeats the time to the event.", "durations_left_out"),
    "follow-up": Role("It looks like the time to the target's event.", "follow_up_left_out"),
    "constant": Role("It has the same value in every row.", "constants_left_out"),
    "empty": Role("It is empty.", "constants_left_out"),
    "split": Role("It marks rows for training or testing.", "split_left_out"),
    "annotation": Role("The file says that it is not a feature.", "annotations_left_out"),
    "decoy": Role("It is a counter, a decoy or a contaminant.", "decoys_left_out"),
    "sheet": Role("A sample sheet often holds outcomes and batches.", "sheet_columns_unread"),
    "unused": Role("No view or kernel uses it."),
    "dropped": Role("You left it out."),
    "group": Role("Rows that share it stay in the same fold."),
    "weight": Role("It holds the rows' weights."),
    "time": Role("New rows may be later than these."),
    "duration": Role("It holds the time to the event."),
    "covariate": Role("The model is compared with it."),
    "names": Role("It may be a category, or name subjects that will not come again."),
    "counter": Role("It may count the rows, and new rows may lie beyond it."),
}

_KEEP = "To use a column anyway, list it in keep."
_RANDOM = "If new rows are like a random sample of these, set split to random."
ANYWAY = "To answer anyway, set out_of_range to answer."
_WAYS_ON = "Or set out_of_range to missing or answer, or on_error to skip."
_UNREADABLE = "Row {row} of column {column!r} {complaint}"

WORDINGS = {
    # Reading a file.
    "encoding_guessed": Wording(
        "Read the file as {encoding}, in which it has {words:3}.",
        "If that is garbled, set read.encoding.",
    ),
    "sheet_guessed": Wording("Read {sheet!r}, the largest sheet.", "read.sheet picks another."),
    "title_skipped": Wording(
        "Skipped the text above the table, which starts at line {line}.", routine=True
    ),
    "footnotes_skipped": Wording(
        "Skipped the text below the table, from line {line}.", routine=True
    ),
    "header_continued": Wording(
        "Line {line} has words above columns of numbers, so it is part of the header and no "
        "sample: {cells:4}."
    ),
    "no_header": Wording(
        "The file has no header, so its columns are named x0, x1, … by position.", routine=True
    ),
    "header_repeated": Wording(
        "Skipped {count:#repeat} of the header among the rows.", routine=True
    ),
    "names_repeated": Wording("Repeated column names were numbered: {columns}."),
    "totals_at_end": Wording(
        "Left out the totals or averages at the end, which are no samples, from line {line}.",
        routine=True,
    ),
    "totals_at_top": Wording(
        "Left out the totals at line {line}, which are no sample.", routine=True
    ),
    "empty_rows_skipped": Wording("Skipped rows that hold no data, at lines {lines}."),
    "columns_describe_features": Wording(
        "These columns were taken to describe the features, and are no samples: {columns}.",
        routine=True,
    ),
    "one_sample": Wording("The file has no header, and was read as one sample.", routine=True),
    "layers_unread": Wording(
        "Read X. The file also has {layers}.", "read.layer picks one of those.", routine=True
    ),
    "matlab_objects": Wording(
        "Only MATLAB can read the objects {variables}, such as strings, categoricals and tables. "
        "If they are needed, save them after cellstr, double or table2array."
    ),
    "records_lack_keys": Wording("Some records lack {columns}, which count as missing there."),
    "long_table": Wording(
        "The table has a row for each sample and {assay!r}. It was read as {samples:#sample}, with "
        "a column of {value!r} for each.",
        "If each row is a sample, set read.long to false.",
        routine=True,
    ),
    "long_columns_unread": Wording(
        "These columns vary within a sample, and were not read: {columns}.", routine=True
    ),
    "long_column_varies": Wording(
        "Column {column!r:.60} was not read, because the rows of some samples, such as "
        "{sample!r:.60}, differ in it. If it describes the samples, correct those."
    ),
    "comments_skipped": Wording(
        "Skipped the rows that start with #, at lines {lines}.", routine=True
    ),
    "cls_numbering": Wording(
        "In the CLS file the label {label} is {name!r:.60} if the names count from 0, but another "
        "class in order of first use, as GSEA reads them. Write the names in place of the numbers."
    ),
    "libsvm_numbering": Wording(
        "This LIBSVM file has neither index 0 nor {last}, so nothing shows where it counts from. "
        "Add 0:0 to a row if it counts from 0, or else {last}:0."
    ),
    # Joining files, and views.
    "view_file_joined": Wording(
        "View file {view_file!r}: {matched:#sample} matched, 0 lack this view, and 0 have no "
        "label. It was joined by {on}.",
        routine=True,
    ),
    "view_file_partly_joined": Wording(
        "View file {view_file!r}: {matched:#sample} matched, {lacking:#lacks|lack} this view, and "
        "{unlabelled:#has|have} no label. It was joined by {on}."
    ),
    "view_annotations_unread": Wording(
        "In view file {view_file!r}, {columns} describe the samples, and are no features.",
        routine=True,
    ),
    "ids_decorated": Wording(
        "Its ids differ from the table's in one way throughout, and were matched: {theirs!r:.80} "
        "is {ours!r:.80}.",
        routine=True,
    ),
    "names_decorated": Wording(
        "Some columns are spelt otherwise than in training, and were matched one to one: "
        "{theirs!r:.80} is {ours!r:.80}.",
        routine=True,
    ),
    "view_recognised": Wording(
        "It came under another name, and was recognised by its features.", routine=True
    ),
    "samples_not_predicted": Wording(
        "View file {view_file!r} has {ids:#sample} that the table does not list, with no "
        "prediction: {ids:4}. Send the view files alone to have all their samples predicted."
    ),
    "patients_joined": Wording(
        "The file of patients was joined through that of samples: {samples:#sample} of "
        "{patients:#patient}.",
        routine=True,
    ),
    "groups_assumed": Wording(
        "The rows that share their {column!r} are a group, which no fold parts.",
        "group_column overrules that.",
        routine=True,
    ),
    "sheet_columns_unread": Wording(
        "The model does not read these columns of the sample sheet: {columns:1000}.",
        "List a column in keep to use it, or in covariates to judge the model against it.",
    ),
    "view_file_unmatched": Wording(
        "View file {view_file!r} has none of these samples, so that view is absent from all of "
        "them."
    ),
    "view_file_may_be_kernel": Wording(
        "View file {view_file!r} has samples on both axes, but is read as features.",
        'If it is a kernel matrix, add {{"type": "precomputed", "name": "{view_file}"}} to '
        "kernels.",
    ),
    "members_unmeasured": Wording(
        "Of the gene sets, {count:,} of the {total:,} members were not measured, and are left "
        "out: {members:3}."
    ),
    "gene_sets_unmeasured": Wording("No member of the gene sets {sets} was measured."),
    # Labels and rows.
    "target_guessed": Wording(
        "No target was named, so column {column!r} is the target.{aside}",
        "Set target to choose another.",
    ),
    "rows_unlabelled": Wording("Left out the rows without a label: {rows}.{aside}"),
    "label_means_missing": Wording(
        "As a label, {words} means a missing value.", "If it is a class, set read.missing to []."
    ),
    "label_may_be_no_class": Wording(
        "Each of {labels} is taken as a class.",
        "If such rows are no samples or have no label, list it in read.missing.",
    ),
    "labels_alike": Wording(
        "These labels look alike, but were kept as separate classes: {labels}."
    ),
    "labels_merged": Wording(
        "These labels differ from a commoner one only in spelling, and were read as it: {labels}.",
        routine=True,
    ),
    "classes_rare": Wording(
        "Classes with only one or two rows are hard to learn: {labels}.", routine=True
    ),
    "durations_left_out": Wording(
        "Left out, because they repeat the duration and so give the answer away: {columns}.", _KEEP
    ),
    "follow_up_left_out": Wording(
        "Left out {columns}, which looks like the time to the target's event and would give the "
        "answer away. Rows that were followed only briefly count as having no event.",
        f"To allow for that, give it as duration_column, with a horizon. {_KEEP}",
    ),
    "durations_lacking": Wording(
        "Left out the rows whose {column!r} is negative, missing or no number: {rows}."
    ),
    "censored_values": Wording(
        "Took {values} for censored, that is, for no event seen: {count:#row}.", routine=True
    ),
    "censored_early": Wording(
        "Censored before the horizon of {horizon:g}, and so without a label: {count:#row}. The "
        "others are weighted to stand for them.",
        routine=True,
    ),
    "rows_weightless": Wording("Left out {count:#row} of weight zero.", routine=True),
    "rows_without_views": Wording("Left out the rows that have no view at all: {rows}."),
    "groups_few": Wording(
        "There are only {groups} groups, fewer than the {folds} folds, so each fold leaves out "
        "one group."
    ),
    "class_in_one_group": Wording(
        "These classes are found in only one group each: {labels}. The fold that tests such a "
        "group has never seen its class, and the model cannot tell the two apart."
    ),
    "tied_by_column": Wording(
        "Rows that share {what} are treated as one group, and stay in the same fold.", _RANDOM
    ),
    "tied_by_copies": Wording(
        "Many rows repeat {what}, and such rows stay in the same fold.", _RANDOM
    ),
    "tied_by_time": Wording(
        "Rows that are close in {column!r} are alike, so the model was tested on later rows than "
        "it trained on.",
        _RANDOM,
    ),
    "tied_by_order": Wording(
        "Rows that follow each other in the file are alike, as one subject's are, so the model was "
        "tested on whole stretches of the file.",
        f"If you know the subjects, name them in group_column. {_RANDOM}",
    ),
    # Columns.
    "identifiers_left_out": Wording(
        "Left out {columns:50}: row numbers or ids, which say nothing of new rows.",
        _KEEP,
        routine=True,
    ),
    "recoded_left_out": Wording(
        "Left out {columns:50}: each value has just one class. That is the target in another form, "
        "or it names subjects whose class is already known.",
        _KEEP,
    ),
    "constants_left_out": Wording(
        "Left out {columns:50}: empty, or the same value in every row.", _KEEP, routine=True
    ),
    "doubtful_columns": Wording(
        "New rows may have values of {columns} that training lacks, so {outcome}.",
        "List a column in keep to make it an ordinary one, or in drop to leave it out.",
        routine=True,
    ),
    "annotations_left_out": Wording(
        "Left out {columns:50}: the file says that these are not features.", _KEEP, routine=True
    ),
    "decoys_left_out": Wording(
        "Left out {columns:#counter, decoy or contaminant|counters, decoys or contaminants}: "
        "{columns:5}.",
        _KEEP,
        routine=True,
    ),
    "split_left_out": Wording(
        "Left out {columns}: it marks rows for training or testing, by the look of it. All rows "
        "were used alike.",
        _KEEP,
    ),
    "columns_unused": Wording("No view or kernel uses {columns:50}.", routine=True),
    "target_leak": Wording(
        "Column {column!r} follows the target exactly, and may give the answer away.",
        "If new rows will not have it, list it in drop.",
    ),
    "words_among_numbers": Wording(
        "Column {column!r} is numeric, but has words in {count:#cell}: {words:3}. Such a cell is "
        "read as a word, with no number.",
        "If the column holds categories, say so in types.",
    ),
    "missing_codes": Wording(
        "In {columns}, nines such as -999 lie far from the other values in {count:#cell}. They are "
        "read as a code, with no number.",
        of_row="Nines such as -999 count as missing in {columns}.",
    ),
    "formulas_failed": Wording(
        "In {columns}, a spreadsheet's error such as #DIV/0! stands in {count:#cell}, and counts "
        "as missing.",
        of_row="A spreadsheet's error, such as #DIV/0!, counts as missing.",
    ),
    "units_differ": Wording(
        "Column {column!r} is read as text, since its numbers have units that differ: {cells:4}. "
        "Convert them to one unit to have them read as numbers."
    ),
    "signs_differ": Wording(
        "Column {column!r} mixes {signs}. Convert its numbers to one unit.",
        "To take them as they stand, give the column as numeric in types.",
    ),
    "decimal_marks_differ": Wording(
        "Both decimal marks occur in {columns}, so numbers such as 2.500 can be read in two ways.",
        "Set read.decimal to the mark of those.",
    ),
    "point_in_doubt": Wording(
        "Column {column!r} has {cell} beside whole numbers, so its point may mark thousands.",
        "Set read.decimal to ',' if it does, or else to '.'.",
    ),
    "not_all_dates": Wording(
        "Column {column!r} is not read as dates, because of {cells:3}.",
        "Empty such cells, or list them in read.missing.",
    ),
    "date_orders_differ": Wording(
        "Column {column!r} has dates in both orders. Some can be read either way.",
        "Set read.day_first for those.",
    ),
    "categories_many": Wording(
        "Column {column!r} has {count} categories; the commonest {kept} are told apart."
    ),
    "categories_alike": Wording(
        "In column {column!r} these look alike, but are separate categories: {categories}."
    ),
    "categories_unknown": Wording(
        "Column {column!r} has categories that the model does not know: {categories:3}.",
        of_row="The model does not know this value of {column!r}.",
    ),
    "not_boolean": Wording(
        "Column {column!r} is true or false, so {words:3} counts as missing.",
        of_row="Column {column!r} is neither true nor false, and counts as missing.",
    ),
    # Counts and intensities.
    "counts_detected": Wording(
        "The {count:,} columns of {view!r} were taken for counts or proportions: each row is "
        "divided by its total, and then logged.",
        "measurements overrules that.",
        routine=True,
    ),
    "intensities_detected": Wording(
        "The {count:,} columns of {view!r} were taken for intensities, and are logged.",
        "measurements overrules that.",
        routine=True,
    ),
    "signal_interpolated": Wording(
        "The signal {view!r} is on another grid than in training, and was interpolated.",
        routine=True,
    ),
    "kernel_clipped": Wording(
        "Kernel {kernel!r} has negative eigenvalues, {share:.2%} of its spectrum by size. They are "
        "set to zero in each fit, and new rows are treated alike."
    ),
    "signals_detected": Wording(
        "The columns of {views} were taken for points along a signal, so its shapes and slopes are "
        "tried too.",
        "measurements overrules that.",
        routine=True,
    ),
    "totals_predict_label": Wording(
        "In {view!r} a row's total alone tells {label!r} from the rest (AUC {auc:.2f}). That is "
        "usually an artefact of how the samples were processed. The model does not read the "
        "totals, but what else came with them may inflate its accuracy."
    ),
    "counts_taken_as_zero": Wording(
        "The data lacks {count:,} of the {total:,} columns of {view!r}, which were taken as zero: "
        "{columns:3}."
    ),
    "counts_without_totals": Wording(
        "The data lacks the other counts of {view!r}, so the rows' totals are unknown. Send all "
        "the counts.",
        "Or scale the panel's values to a total of {total:,.4g} in every row, and set "
        "out_of_range to answer.",
    ),
    "looks_logged": Wording(
        "The values of {view!r} look like logarithms, but the model expects {kind} as they were "
        "measured.",
        ANYWAY,
    ),
    "looks_unlogged": Wording(
        "The values of {view!r} look like raw counts or intensities, but the model was trained on "
        "far more even ones, such as their logarithms.",
        ANYWAY,
    ),
    "few_reads": Wording(
        "In {rows:#row}, {view!r} has far fewer counts than the {total:,.0f} that were usual in "
        "training. Rare features then read as zero, which tilts the answers.",
        f"If the request was refused, set on_error to skip to go on without such rows. {ANYWAY}",
        of_row="It has far fewer counts in {view!r} than the training rows had.",
    ),
    # The fit.
    "not_converged": Wording(
        "The fit did not converge: it stopped at a duality gap of {gap:.3g}, above tol = {tol:g}.",
        "Raise max_epochs or alpha, or use the dual solver.",
    ),
    "constant_model": Wording(
        "The model gives every training row the same class.",
        "Lower alpha or beta, or use other kernels.",
    ),
    "kernels_zero": Wording("Dropped {kernels}: zero on all training rows."),
    "zeta_lowered": Wording(
        "Used zeta = {used} for {kernels}, whose rank leaves no tail at zeta = {zeta}.",
        routine=True,
    ),
    "beta_lowered": Wording(
        "On all the rows the tuned beta = {tuned:.3g} drops every kernel, so {used:.3g} was used.",
        routine=True,
    ),
    "kernels_memorise": Wording(
        "Tuning gave no weight to {kernels}, which fit the training rows but say little of others.",
        routine=True,
    ),
    "columns_screened": Wording(
        "In {views}, each kernel reads {kept:,} of the columns, which every fit picks anew: those "
        "that vary most, or those that differ most between the classes.",
        routine=True,
    ),
    "low_rank": Wording(
        "The kernel matrices of {rows:,} rows do not fit in {megabytes:,.0f} MB, so this is a "
        "low-rank (Nyström) model on {landmarks} landmark rows, fitted by the dual solver."
    ),
    "regions": Wording(
        "The kernel matrices of {rows:,} rows do not fit in {megabytes:,.0f} MB, so they were cut "
        "into {regions} regions, each fitted exactly with one set of kernel weights. The gap "
        "certifies the regions' fits at those weights, and not the weights."
    ),
    "classes_weighted": Wording(
        "Because of the class weights, the probabilities are those of a population in which each "
        "class is more common by its weight ({weights}). They overstate the rare classes. For the "
        "true chances, divide each by its weight and rescale.",
        "Or train without class_weight, and give costs when you predict.",
    ),
    "class_weight_ignored": Wording(
        "class_weight: there is no class {labels} in y, so it is ignored."
    ),
    # Tests of a model.
    "not_above_baseline": Wording(
        "The model is not clearly better than the baseline of always answering the commonest "
        "class: its {test} accuracy is {accuracy:.1%} ({low:.1%} to {high:.1%}), against "
        "{baseline:.1%}."
    ),
    "never_predicted": Wording(
        "No tested row was predicted to be {labels}.",
        "To find such rows, rank by the probabilities, or give costs; the report has those for any "
        "sensitivity.",
    ),
    "signal_in_few_groups": Wording(
        "There is signal within these {groups} groups, each tested by a model that had not seen it "
        "(AUC {auc:.2f}). But they are too few or too unlike to say how a new group would do: its "
        "accuracy may be {low:.1%} to {high:.1%} ({accuracy:.1%} here), against {baseline:.1%} for "
        "always answering the commonest class."
    ),
    "confounded": Wording(
        "The model may have learned no more than the covariates {columns}, which alone give an AUC "
        "of {auc_alone:.2f}: {why}."
    ),
    "versus_optimistic": Wording(
        "The figures of model {model} are optimistic, since its tuning or training saw these rows.",
        "Train it with nested.",
    ),
    "versus_one_ungrouped": Wording(
        "Only one of the models was tested with groups kept whole, which favours the other."
    ),
    "versus_by_row_number": Wording(
        "The samples have no ids, so they were paired by their row numbers.", routine=True
    ),
    "test_classes_unseen": Wording(
        "The test rows have classes that training lacks, which count as errors: {labels}."
    ),
    "test_rows_unlabelled": Wording("Left out {count:#test row} without a label."),
    "test_rows_skipped": Wording(
        "Left out {rows:#row} that cannot be read ({rows}). The first: {detail}"
    ),
    "test_cells_unreadable": Wording(
        "In {count:#held-out row} a cell cannot be read, and counts as missing. Row {row}: {detail}"
    ),
    "test_view_absent": Wording(
        "View {view!r} is absent from {count:,} of the {rows:#test row}. They were answered "
        "without it, so the accuracy is not that of rows which have it."
    ),
    "test_groups_trained_on": Wording(
        "The test shares the groups {groups} with training, so it is optimistic."
    ),
    "test_rows_trained_on": Wording(
        "{share:.0%} of the test rows equal a training row, so the result is optimistic."
    ),
    "drift_rows_few": Wording("With only {rows:#row}, nothing but a gross change can show."),
    "comparison_unweighted": Wording(
        "The weights count for the MKL methods alone, not for the baselines."
    ),
    "comparison_sampled": Wording("Compared on a sample of {rows:,} rows."),
    # Predictions.
    "columns_empty": Wording("These columns are empty in every row: {columns}."),
    "cells_empty": Wording("These columns are empty: {columns}."),
    "columns_lacking": Wording(
        "The data lacks {count:#column} of a wide view, taken as missing: {columns}."
    ),
    "range_missing": Wording(
        "In {columns}, {count:#value} far from those of training, taken as missing.",
        of_row="Far outside training's range, and taken as missing: {columns}.",
    ),
    "values_far": Wording(
        "In {rows:#row} ({rows}), {columns} lies far outside training's range. Check the unit.",
        of_row="Far outside training's range: {columns}. Check the unit.",
    ),
    "values_beyond": Wording(
        "In {rows:#row} ({rows}), {columns} lies beyond training's range, and counts as its edge.",
        routine=True,
    ),
    "adapted": Wording(
        "The model was adapted to a cohort of {rows:#row}: {columns:#column} got the mean and the "
        "spread that they had in training. That assumes a similar mix of classes. The accuracy is "
        "that of the training cohort, until you test the model on this one."
    ),
    "rows_far": Wording(
        "Far from every training row, so that the answer is a guess: {rows:#row} ({rows}). Check "
        "the units, and the order of the columns.",
        of_row="It is far from every training row, so its answer is a guess.",
    ),
    "rows_mostly_unfamiliar": Wording(
        "{count:,} of the {total:,} rows are unlike the training rows, where one in a hundred is "
        "usual. Check the units, the normalisation and the batch before you trust the answers.",
        of_row="It is unlike the training rows, as most rows of this request are.",
    ),
    "answered_without": Wording(
        "A model without {columns} answered {rows:#row} ({rows}), where the value is new, later or "
        "missing.",
        routine=True,
    ),
    "answered_by_priors": Wording(
        "With no value in any view, the answer is the class priors for {rows:#row} ({rows}).",
        of_row="It has no value in any view, so its answer is the class priors.",
    ),
    "views_filled": Wording(
        "Some rows lack {views}, and this model can only fill in typical values for a view.",
        f"Train with evaluate set to true, for a model that does without it. {ANYWAY}",
        of_row="It lacks a view, which was filled with typical values.",
    ),
    # Refusals whose remedy is an option.
    "value_out_of_range": Wording(
        "Row {row} of column {column!r} holds {value}, where training had about {range}, and the "
        "answer rests on it. Check its unit.",
        _WAYS_ON,
    ),
    "column_out_of_range": Wording(
        "Column {column!r} holds values around {value}, where training had about {range}, and the "
        "answers rest on it. Check its unit.",
        _WAYS_ON,
    ),
    "categories_all_unknown": Wording(
        "Column {column!r} holds only values that the model does not know ({categories:4}), and "
        "the answers rest on it. Code it as in training.",
        _WAYS_ON,
    ),
    "cohort_differs": Wording(
        "These rows are on another scale than the training rows in {count:#column}: {column!r} "
        "holds {value}, where training had about {range}.",
        f"For a cohort from another platform, adapt the model to its rows first. {ANYWAY}",
    ),
    "cell_unreadable": Wording(_UNREADABLE),
    "decimal_mark_unknown": Wording(_UNREADABLE, "Set read.decimal to ',' or '.'."),
    "date_order_unknown": Wording(_UNREADABLE, "Set read.day_first to true or false."),
    "encoding_wrong": Wording(
        "The file is not valid {encoding} ({cause}).", "Name its encoding in read.encoding."
    ),
    "rows_ragged": Wording(
        "The rows are ragged: line {line} has {cells} cells where the others have {width}.",
        "Quote any cell that holds the delimiter, or name the delimiter in read.delimiter.",
    ),
    "long_value_unclear": Wording(
        "The table has a row for each sample and assay, and any of {columns} may be the "
        "measurement.",
        "Name it in read.value.",
    ),
    "long_table_faulty": Wording(
        "The table seems to have one row for each {sample!r:.60} and {assay!r:.60}, but {fault}. "
        "Correct that, or give each run an id of its own.",
        "If each row is a sample, set read.long to false.",
    ),
    "orientation_unknown": Wording(
        "The MATLAB file's matrices are {size} x {size}, so the samples may be the rows or the "
        "columns.",
        "Set read.transpose to true if they are the columns, or else to false.",
    ),
    "file_is_gene_sets": Wording(
        "The file holds gene sets (GMT), not samples.", "Send it as gene_sets, beside the table."
    ),
    "file_is_labels": Wording(
        "The file has labels alone (CLS).", "Send its GCT file in view_files."
    ),
    "no_labels": Wording(
        "The data has no labels.",
        "Add y; or send a file of labels, such as a .cls, as file, and this as a view file.",
    ),
    "target_unclear": Wording("Any of {columns} could be the label.", "Name it in target."),
    "target_is_duration": Wording(
        "The target {column!r} is continuous, and looks like the time to the event in {flag!r}.",
        "Set target to {flag!r} and duration_column to {column!r}, give a horizon, and name in "
        "censored the value that means no event.",
    ),
    "target_is_event": Wording(
        "The target {column!r} looks like an event, and {duration!r} like the time of follow-up, "
        "which would give the answer away.",
        "Set duration_column to {duration!r}, and give a horizon. If it is known beforehand, list "
        "it in keep.",
    ),
    "censored_by_heading": Wording(
        "Under a heading such as {column!r}, some files mark the censored rows and others the "
        "events.",
        "Name in censored which of {labels} means that no event was seen.",
    ),
    "censored_unclear": Wording(
        "It is not clear which value of {column!r} means that no event was seen.",
        'Name one of {labels} in censored, or "" for an empty cell.',
    ),
    "censored_absent": Wording(
        "No row has the censored value {values}. The target has {labels}.",
        "Correct censored.",
    ),
    "target_blank": Wording(
        "{column!r} is empty in {count:#row} with a duration.",
        'If no event was seen in them, add "" to censored. If that is not known, remove them.',
    ),
    "labels_are_subtotals": Wording(
        "The rows labelled {labels} are subtotals, not samples.",
        "Remove them, or list those labels in read.missing.",
    ),
    "join_ids_repeat": Wording(
        "The ids in column {column!r} repeat: {ids:4}. To join view files each row needs an id of "
        "its own.",
        "A subject's goes in group_column.",
    ),
    "dataset_unknown": Wording("There is no data set {id!r}.", "GET /datasets lists them."),
    "name_unknown": Wording("No model has had this name.", "GET /names lists those in use."),
    "no_common_id": Wording(
        "View file {view_file!r} has no id in common with the table, {seen}",
        "id_column names the table's ids, whatever they look like.",
    ),
    "join_ambiguous": Wording(
        "View file {view_file!r} can be joined in two ways that differ: by {first}, or by "
        "{second}. Give the right columns the same heading, or remove the other.",
        "id_column names the table's.",
    ),
    "ids_match_twice": Wording(
        "In view file {view_file!r} one id fits both of {ids}. Keep one such set of samples in "
        "the file, or spell the ids in full in the table."
    ),
    "no_column_left": Wording(
        "No column is left to learn from.{causes}",
        "To use a column anyway, list it in keep, or give its kind in types.",
    ),
    "one_group": Wording(
        "The training rows are in only 1 group ({column}), but folds of whole groups need 2.",
        "Hold out fewer rows; or give no group_column, and set split to random.",
    ),
    "cannot_train": Wording("{cause}"),
}
