"""Made-up hospital admissions: `hospital_data.py FILE PATIENTS`. sample_configs/hospital.csv has 4000 patients."""

import sys
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

REGIONS = {"North": 0.34, "East": 0.27, "South": 0.24, "West": 0.15}
WARDS = {"Cardiology": 0.22, "Maternity": 0.12, "Oncology": 0.14, "Orthopaedics": 0.17, "Surgery": 0.25, "Other": 0.1}


def _labels(random, shares, size):
    return pa.array(list(shares)).take(random.choice(len(shares), size, p=list(shares.values())))


def admissions(patients, seed=0):
    """Most patients come once and a few many times. Stays and costs have long tails, and a few costs are missing."""
    random = np.random.default_rng(seed)
    who = random.permutation(np.repeat(np.arange(patients), random.geometric(0.7, patients)))
    ranks = 1 / np.arange(1, 61) ** 1.3
    codes = {f"{'IJKMNC'[number % 6]}{10 + number}": share for number, share in enumerate(ranks / ranks.sum())}
    stay = np.ceil(random.lognormal(1.2, 0.8, len(who)))
    cost = (stay * random.lognormal(6.9, 0.6, len(who))).round(2)
    return pa.table(
        {
            "patient": who + 100_001,
            "age": (random.beta(3, 2.2, patients) * 100).astype(int)[who],
            "sex": _labels(random, {"F": 0.52, "M": 0.48}, patients).take(who),
            "region": _labels(random, REGIONS, patients).take(who),
            "ward": _labels(random, WARDS, len(who)),
            "diagnosis": _labels(random, codes, len(who)),
            "stay": stay.astype(int),
            "cost": pa.array(cost, mask=random.random(len(who)) < 0.01),
        }
    )


def write(path, patients, seed=0):
    table = duckdb.from_arrow(admissions(patients, seed))
    (table.write_parquet if path.suffix == ".parquet" else table.write_csv)(str(path))


if __name__ == "__main__":
    write(Path(sys.argv[1]), int(sys.argv[2]))
