"""CPU seconds beside release 2, which is unpacked from this repository's history."""

import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

from benchmarks import folded
from mklserve import MKLClassifier

RELEASE = "0d461851be72dcdbf451294a6219cb38ff5ca171"
FITS = {
    "bowel_two_countries": ("bowel_two_countries", "raw", {}),
    "breast_tcga": ("breast_tcga", "studies", {}),
    "rosmap": ("rosmap", "studies", {}),
    "msrc_v1": ("msrc_v1", "studies", {}),
    "breast_tcga, nested": ("breast_tcga", "studies", {"nested": True}),
}


def measured(folder: Path) -> dict[str, float]:
    def once(data: folded.Folded, options: dict[str, bool]) -> float:
        start = time.process_time()
        MKLClassifier(views=data.views, **options).fit(data.X, data.y, groups=data.groups)
        return time.process_time() - start

    warnings.simplefilter("ignore")
    found = {}
    for title, (name, part, options) in FITS.items():
        data = folded.study(folder, name, part)
        found[title] = float(np.median([once(data, options) for _ in range(1 if options else 3)]))
    return found


def main() -> None:
    if os.environ.get("AS_RELEASE"):
        return print(json.dumps(measured(Path(sys.argv[-1]))))
    from benchmarks.common import parser, print_table  # Release 2 lacks what this imports.

    folder = parser(__doc__).parse_args().data
    with tempfile.TemporaryDirectory() as old:
        subprocess.run(
            ["tar", "x", "-C", old],
            input=subprocess.check_output(["git", "archive", RELEASE, "app"]),
            check=True,
        )
        env = os.environ | {"PYTHONPATH": f"{old}/app", "AS_RELEASE": "1"}
        command = [sys.executable, "-m", "benchmarks.release_2", folder]
        theirs = json.loads(subprocess.check_output(command, env=env))
    rows = [
        [name, f"{s:.2f}", f"{theirs[name]:.2f}", f"{s / theirs[name]:.2f}"]
        for name, s in measured(folder).items()
    ]
    return print_table(("CPU seconds", "now", "release 2", "ratio"), rows)


if __name__ == "__main__":
    main()
