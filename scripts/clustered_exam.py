"""Simulate an exam of the shape in Bell, Pattison and Withers, and run their analysis on it.

    python scripts/clustered_exam.py OUT [--independent]

30,465 examinees answer 100 items in 20 units. The two domains' abilities correlate .8, and the testlet
standard deviation is .8 in mathematics and .4 in the humanities, or 0 with --independent.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import simstudy
from simstudy.generate.banks import load_bank

EXAMINEE_COUNT = 30_465
UNIT_SIZES = (3, 4, 5, 5, 4, 9, 5, 4, 6, 5)
TESTLET_SD = {"mathematics": 0.8, "humanities": 0.4}


def simulate_exam(independent):
    rng = np.random.default_rng(1984)
    abilities = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], EXAMINEE_COUNT).T
    unit = np.repeat(np.arange(len(UNIT_SIZES)), UNIT_SIZES)
    responses, units = [], []
    for (domain, sd), theta in zip(TESTLET_SD.items(), abilities, strict=True):
        shifts = rng.normal(0, 0 if independent else sd, (len(UNIT_SIZES), EXAMINEE_COUNT))[unit]
        names = [f"{domain[0]}{j + 1:02}" for j in range(len(unit))]
        items = load_bank("random", "3pl", len(unit)).draw(rng)
        responses.append(pd.DataFrame(items.draw(theta + shifts, rng), columns=names))
        units.append(
            pd.DataFrame({"item": names, "unit": [f"{domain[0].upper()}{u + 1}" for u in unit], "domain": domain})
        )
    return pd.concat(responses, axis=1), pd.concat(units)


def print_findings(result):
    within = result.tables["table1"].groupby("model", sort=False)[["fit_at_.05", "groups"]].sum()
    print("Share of decile tables that fit at .05:", (within["fit_at_.05"] / within["groups"]).round(2).to_dict())
    print(f"Share of pairs with a positive association: {(result.pairs['mh_z'] > 0).mean():.2f}")
    across = result.tables["table6"].query("model == 'independence'")[["fit_at_.05", "groups"]].sum()
    print(f"Share of across-unit tables where independence fits: {across['fit_at_.05'] / across['groups']:.2f}")
    slopes = result.tables["table4"].query("values == 'observed'")
    by_domain = slopes.assign(mean=slopes.filter(regex=r"^\d+$").mean(axis=1)).groupby(slopes["unit"].str[0])
    print("Mean pair parameter, and its slope on the decile, by domain:")
    print(by_domain[["mean", "slope"]].mean().round(3))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--independent", action="store_true")
    args = parser.parse_args()
    result = simstudy.dependence(*simulate_exam(args.independent), out=args.out)
    print(result)
    print_findings(result)
    print(f"The report is {args.out / 'report.html'}")
