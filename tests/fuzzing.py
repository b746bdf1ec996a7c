"""Damage one file of a valid input at random, and read it. A longer run: python -m tests.fuzzing ROUNDS"""

import random
import sys
import tarfile
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from taskonomy_core import TaskonomyError, UnavailableError, allocate, load_study, statistics
from tests.readers import datasets
from tests.readers.test_bids import censor
from tests.readers.test_layouts import write_hcp, write_run_table
from tests.support import ROOT

SNIPPETS = [
    *(b"", b"\n", b"\t", b",", b";", b'"', b"\0", b"n/a", b"-1", b"0", b"1e308", b"9" * 30, b"inf", b"\xff\xfe"),
    *(b"+", b"=1", b"{}", b"[]", b"null", b"../", "é…".encode()),
]
TABLE = pd.DataFrame(
    [
        (t, s, seed, 1 + ord(t) * len(s) % 7 / 9 + seed / 50)
        for t in "abc"
        for s in ("d", "e", "d+e")
        for seed in (0, 1)
    ],
    columns=["target", "sources", "seed", "distance"],
)


def damage(content, rng):
    for _ in range(rng.choice([1, 1, 2, 5])):
        start = rng.randrange(min(len(content), rng.choice([100, 1500, 10**9])) + 1)
        stop = start + rng.choice([0, 1, 1, 4, 40, 10**9])
        filler = rng.choice([rng.choice(SNIPPETS), rng.randbytes(min(stop - start, 40)), content[start:stop] * 2])
        content = content[:start] + filler + content[stop:]
    return content


def analyze(path):
    study = load_study(path, **({"values": "distance", "rows": "targets"} if "matrix" in path.name else {}))
    allocate(study, 2, 2)
    with suppress(UnavailableError):
        statistics.reliability(study)


def create_inputs(directory):
    """By kind: the files that may be damaged, and how to read them."""
    bids, runs = datasets.write_bids(directory / "bids"), write_run_table(directory / "runs")
    censor(bids, "02", 2, [9])
    hcp, atlas = write_hcp(directory / "hcp", ["Atlas.dtseries"]), datasets.write_atlas(directory / "a.dlabel.nii")
    families = datasets.write_file(directory / "families.csv", "subject,family\n01,a\n02,a\n03,b\n")
    for subject in datasets.SUBJECTS:
        run = directory / "neuromatch/subjects" / subject / "WM/tfMRI_WM_LR"
        for name, text in {"0bk_body": "20 30 1", "2bk_body": "90 30 1"}.items():
            datasets.write_file(run / "EVs" / f"{name}.txt", text)
        np.save(run / "data.npy", datasets.create_series(subject).T)
    with tarfile.open(directory / "set.tgz", "w:gz") as archive:
        archive.add(directory / "neuromatch", "hcp_task")
    TABLE.to_csv(directory / "long.csv", index=False)
    TABLE.to_parquet(directory / "long.parquet")
    TABLE.to_excel(directory / "long.xlsx", index=False)
    datasets.write_file(directory / "matrix.csv", ",a,b,c\na,,1,2\nb,3,,4\nc,5,6,\n")
    for file in (ROOT / "tests/core/format-1").iterdir():
        datasets.write_file(directory / "study" / file.name, "").write_bytes(file.read_bytes())

    def files(*paths):
        return [file for path in paths for file in sorted([path, *path.rglob("*")]) if file.is_file()]

    def prepare_unfiltered(root, **options):
        return lambda: datasets.prepare_unfiltered(root, cache=directory / "cache", **options)

    stored = [directory / name for name in ("long.csv", "long.parquet", "long.xlsx", "matrix.csv", "study")]
    return {
        "bids": (files(bids, families), prepare_unfiltered(bids, families=families)),
        "runs": (files(runs.parent), prepare_unfiltered(runs)),
        "hcp": (files(hcp / "02", atlas), prepare_unfiltered(hcp, atlas=atlas)),
        "neuromatch": (files(directory / "neuromatch"), prepare_unfiltered(directory / "neuromatch")),
        "archive": (files(directory / "set.tgz"), prepare_unfiltered(directory / "set.tgz")),
    } | {path.name: (files(path), lambda path=path: analyze(path)) for path in stored}


def fuzz(files, read, seed):
    """Whether there was a result. Anything but a result or a clear error is raised."""
    rng = random.Random(seed)
    file = rng.choice(files)
    original = file.read_bytes()
    file.write_bytes(damage(original, rng))
    try:
        read()
    except TaskonomyError:
        return False
    finally:
        file.write_bytes(original)
    return True


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        for kind, case in create_inputs(Path(temporary_directory)).items():
            outcomes, slowest = Counter(), 0.0
            for seed in range(int(sys.argv[1])):
                started = time.perf_counter()
                try:
                    outcomes["result" if fuzz(*case, seed) else "clear error"] += 1
                except Exception as error:
                    outcomes[f"FAULT {error!r:.150}"] += 1
                    print(f"{kind}, seed {seed}: {error!r:.100}")
                slowest = max(slowest, time.perf_counter() - started)
            print(f"{kind}: {dict(outcomes)}; slowest {slowest:.2f} s")
