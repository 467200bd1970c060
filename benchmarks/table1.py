"""The paper's Table 1 on the nine sets that are available, beside the published figures.

"ours" tunes on each split's training rows and reports the final model. "best checkpoint" is the
authors' protocol, which lives only here because it looks at the test rows: tune on all rows, run
300 epochs of mirror descent, test every 10, and report the best test accuracy seen.
"""

import csv
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.common import PAPER_SETS, DataSet, Journal, parser, print_table
from mklserve.learn.comparison.compare import predict_with
from mklserve.learn.gram.bank import KernelBank
from mklserve.learn.gram.families import fit_families
from mklserve.learn.gram.footprint import DEFAULT_BUDGET_MB
from mklserve.learn.gram.tails import spectra
from mklserve.learn.parallel import single_threaded_blas
from mklserve.learn.selection.plan import make_plan
from mklserve.learn.solvers.ascent import ExactProblem
from mklserve.learn.solvers.mirror import solve_mirror
from mklserve.learn.solvers.workspace import Candidate
from mklserve.options import LearningOptions

CHECKPOINTED = ("conv-mkl", "smsd-mkl", "ufo-mkl")
METHODS = (*CHECKPOINTED, "l1-mkl", "l2-mkl", "lmc", "one-vs-one", "one-vs-rest", "gmnp")


def honest(data: DataSet, method: str, seed: int) -> float:
    train, test = data.split(seed)
    predicted = predict_with(
        method, *data.samples(train), train, test, seed, DEFAULT_BUDGET_MB * 2**20
    )
    return float(np.mean(predicted == data.y[test]))


@cache
def tuned_on_all_rows(data: DataSet, method: str) -> dict[str, float]:
    options = {
        "algorithm": method,
        "kernels": "paper",
        "evaluate": False,
        "params": {"solver": "dual"},
    }
    return data.fit(np.arange(len(data.y)), **options).state.summary.params


def best_checkpoint(data: DataSet, method: str, seed: int) -> float:
    (train, test), tuned = data.split(seed), tuned_on_all_rows(data, method)
    samples, layout = data.samples(train)
    kernels = make_plan(LearningOptions(kernels="paper"), layout).kernels
    setting = Candidate("paper", method, *(tuned[name] for name in ("alpha", "beta", "zeta", "p")))
    seen = []

    def checkpoint(_: object) -> None:
        seen.append(np.mean(problem.scores[len(train) :].argmax(axis=1) == data.y[test]))

    with single_threaded_blas():
        bank = KernelBank(fit_families(kernels, samples, train), samples.features[test])
        problem = ExactProblem(bank, data.y[train], samples.n_classes, samples.bounds(train), seed)
        objective = setting.objective(spectra(bank, 2, len(train)))
        solve_mirror(problem, objective, 0, 300, seed, checkpoint, check_every=10)
    return float(max(seen))


def summary(accuracies: list[float]) -> str:
    return f"{100 * np.mean(accuracies):.2f} ± {100 * np.std(accuracies, ddof=1):.2f}"


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument(
        "--splits",
        type=int,
        nargs=3,
        default=[50, 50, 50],
        metavar="N",
        help="for sets of under 300, under 1,000, and more rows",
    )
    given = arguments.parse_args()
    journal = Journal(given.results / "table1.jsonl")
    with Path(__file__).with_name("table1.csv").open() as file:
        published = {(row["dataset"], row["method"]): row for row in csv.DictReader(file)}

    rows = []
    for name in PAPER_SETS:
        data = DataSet(given.data, name)
        seeds = range(given.splits[(len(data.y) >= 300) + (len(data.y) >= 1000)])
        for method in METHODS:
            mean, deviation = (float(published[name, method][field]) for field in ("mean", "std"))
            ours = [journal.get((name, method, s), honest, data, method, s) for s in seeds]
            row = [name, len(seeds), method, f"{mean:.2f} ± {deviation:.2f}", summary(ours), "", ""]
            if method in CHECKPOINTED:
                best = [
                    journal.get((name, method, s, "best"), best_checkpoint, data, method, s)
                    for s in seeds
                ]
                row[-2:] = summary(best), f"{(100 * np.mean(best) - mean) / deviation:+.1f}"
            rows.append(row)
    print_table(
        (
            "set",
            "splits",
            "method",
            "published",
            "ours",
            "best checkpoint (sees test rows)",
            "its distance, in published deviations",
        ),
        rows,
    )


if __name__ == "__main__":
    main()
