"""The habits of the programs that write our users' files. To support another, add its profile.

Exports are renamed and merged, and seldom say what wrote them. So a habit is recognised in any
file, and must be one that no ordinary table has. Headings are matched after `column_names.fold`.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Profile:
    """Each field is a regular expression."""

    symbols: str = ""  # Headings of the column that names each feature for people.
    feature_ids: str = ""  # Headings of the column that identifies each feature.
    descriptions: str = ""  # Headings of other columns about the features.
    decoy_marks: str = ""  # Headings of columns in which "+" marks a feature as no real one.
    decoys: str = ""  # How the names of such features start.
    no_classes: str = ""  # Labels that stand for "unknown".
    assays: str = ""  # In a long table, the heading of what was measured,
    values: str = ""  # and that of the measurement.
    run_details: str = ""  # Headings of other columns that vary within a sample.


PROFILES = {
    "cBioPortal": Profile(
        symbols="hugo ?symbols?",
        feature_ids="entrez( ?gene)?( ?id)?",
        descriptions="cytoband",
        no_classes=r"\[(not .*|unknown|discrepancy)\]",
    ),
    "MaxQuant": Profile(
        symbols="gene ?names?",
        decoy_marks="reverse|decoy|(potential )?contaminant|only identified by site",
        decoys="(REV|CON)__|DECOY_",
    ),
    "HTSeq": Profile(
        decoys="__[a-z][A-Za-z_]+$|(no_feature|too_low_aQual|not_aligned|alignment_not_unique)$"
    ),
    "STAR": Profile(decoys="N_(unmapped|multimapping|noFeature|ambiguous)$"),
    "featureCounts": Profile(descriptions="chr(omosome)?|start|end|strand|length"),
    "BioMart": Profile(
        symbols="(hgnc|mgi) ?symbols?|external gene ?names?",
        feature_ids=r"ensembl( gene)? ?(ids?(\(s\))?)?",
        descriptions="(gene )?(bio)?type",
    ),
    "QIIME 2": Profile(feature_ids=r"(otu|asv) ?(ids?(\(s\))?)?", descriptions="taxonomy"),
    "MZmine, MS-DIAL": Profile(descriptions="(row |average )?(m ?/? ?z|rt|retention time)"),
    "Olink": Profile(
        assays="olink[ .-]?(name|id|code|symbol)?",
        values="npx",
        run_details=".*(qc|warning|plate|well|block|normali[sz]ation).*",
    ),
    "people": Profile(
        symbols="(gene)? ?symbols?",
        feature_ids=r"(gene|locus|transcript|protein|probe|feature) ?(ids?(\(s\))?)?",
        descriptions="name|description|log ?2 ?f(old ?)?c(hange)?",
        no_classes="(sub|grand )?total",
        assays="(assay|analyte|test|gene|protein|metabolite|(bio)?marker|feature|variable"
        "|parameter|compound|taxon)[ .-]?(name|id|code|symbol)?",
        values="value|result|counts?|intensity|conc(entration)?|abundance|expression",
        run_details=".*(flag|batch|run|comment|note)s?",
    ),
}


def _of_any(habit: Callable[[Profile], str]) -> re.Pattern[str]:
    return re.compile("|".join(filter(None, map(habit, PROFILES.values()))))


SYMBOL = _of_any(lambda profile: profile.symbols)
FEATURE_ID = _of_any(lambda profile: profile.feature_ids)
DESCRIPTION = _of_any(lambda profile: profile.descriptions)
DECOY_MARK = _of_any(lambda profile: profile.decoy_marks)
DECOY = _of_any(lambda profile: profile.decoys)
NO_CLASS = _of_any(lambda profile: profile.no_classes)
ASSAY = _of_any(lambda profile: profile.assays)
VALUE = _of_any(lambda profile: profile.values)
RUN_DETAIL = _of_any(lambda profile: profile.run_details)
# A program's own heading for the measurement outranks the words that people use.
OWN_VALUE = _of_any(lambda profile: "" if profile is PROFILES["people"] else profile.values)
