"""Set up the example in a new folder: the study, and each hospital's site file and export.

    python examples/heart-failure/generate.py FOLDER

Every patient is invented, and so are the four subtypes.
"""

import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd

# Each hospital's patients, and its mix of the subtypes: preserved ejection fraction with obesity,
# ischaemic with a weak ventricle, elderly with atrial fibrillation, and cardiorenal.
HOSPITALS = {
    "university": (5200, (0.30, 0.33, 0.20, 0.17)),
    "harbour": (3100, (0.36, 0.27, 0.24, 0.13)),
    "county": (1700, (0.34, 0.24, 0.31, 0.11)),
    "valley": (850, (0.30, 0.22, 0.38, 0.10)),
    "island": (150, (0.35, 0.25, 0.30, 0.10)),
}
# The mean in each subtype, the standard deviation and the decimals.
NORMAL = {
    "age": ((66, 60, 83, 75), 7, 0),
    "bmi": ((36, 27, 24, 26), 3.4, 1),
    "systolic": ((152, 114, 138, 106), 14, 0),
    "diastolic": ((86, 72, 73, 63), 9, 0),
    "heart_rate": ((74, 76, 97, 90), 12, 0),
    "ejection_fraction": ((59, 28, 54, 31), 6.5, 0),
    "lv_diameter": ((48, 65, 46, 61), 4.5, 0),
    "atrial_volume": ((35, 41, 61, 54), 8, 0),
    "qrs": ((94, 132, 98, 138), 15, 0),
    "sodium": ((140, 139, 139, 132), 2.8, 0),
    "potassium": ((4.2, 4.4, 4.2, 5.1), 0.4, 1),
    "haemoglobin": ((13.3, 14.3, 12.0, 10.3), 1.2, 1),
    "hba1c": ((7.9, 6.0, 5.8, 6.9), 0.8, 1),
    "albumin": ((41, 42, 36, 31), 3.2, 0),
}
# The same, with medians and the deviation of the logarithm.
LOG_NORMAL = {
    "nt_probnp": ((420, 1500, 2400, 9000), 0.6, 0),
    "troponin": ((11, 28, 20, 70), 0.5, 0),
    "creatinine": ((1.0, 1.05, 1.15, 2.6), 0.24, 2),
    "urea": ((6, 6.5, 9, 20), 0.28, 1),
}
CHANCES = {
    "diabetes": (0.72, 0.22, 0.14, 0.50),
    "atrial_fibrillation": (0.15, 0.18, 0.86, 0.48),
    "prior_infarction": (0.10, 0.78, 0.14, 0.55),
    "smoker": (0.14, 0.40, 0.05, 0.16),
    "died_in_a_year": (0.05, 0.11, 0.19, 0.42),
}
WOMEN = (0.62, 0.17, 0.66, 0.33)
NYHA = (1.1, 1.2, 1.5, 2.4)
MICROMOLES_PER_MG_DL = 88.4


def patients(hospital, count, mix, rng):
    subtype = rng.choice(len(mix), count, p=mix)
    table = {"patient": [f"{hospital[0].upper()}{number:05}" for number in range(1, count + 1)]}
    table["sex"] = np.where(rng.random(count) < np.take(WOMEN, subtype), "female", "male")
    for name, (means, deviation, decimals) in NORMAL.items():
        table[name] = rng.normal(np.take(means, subtype), deviation).round(decimals)
    for name, (medians, deviation, decimals) in LOG_NORMAL.items():
        table[name] = rng.lognormal(np.log(medians)[subtype], deviation).round(decimals)
    classes = rng.normal(np.take(NYHA, subtype), 0.6).round().clip(0, 3).astype(int)
    table["nyha"] = np.take(["I", "II", "III", "IV"], classes)
    for name, chances in CHANCES.items():
        table[name] = np.where(rng.random(count) < np.take(chances, subtype), "yes", "no")
    table["nt_probnp"][rng.random(count) < 0.3] = np.nan
    return pd.DataFrame(table)


def export(tables, folder):
    """Each hospital saves its table in its own way."""
    tables["university"].to_csv(folder / "university/patients.csv", index=False)

    harbour = tables["harbour"]
    harbour["sex"] = harbour["sex"].map({"male": "m", "female": "w"})
    harbour["creatinine"] = (harbour["creatinine"] * MICROMOLES_PER_MG_DL).round()
    harbour = harbour.rename(
        columns={"age": "Alter", "sex": "Geschlecht", "creatinine": "Kreatinin"}
    )
    harbour.to_csv(folder / "harbour/patienten.csv", index=False, sep=";", decimal=",")

    county = tables["county"].fillna({"nt_probnp": -1})
    county["sex"] = county["sex"].map({"male": 1, "female": 2})
    earlier = county[::4].assign(age=county["age"] - 1, died_in_a_year="no")
    pd.concat([earlier, county]).to_csv(folder / "county/admissions.csv", index=False)

    valley = tables["valley"]
    valley["female"] = (valley.pop("sex") == "female").astype(int)
    valley.to_parquet(folder / "valley/patients.parquet")

    island = tables["island"].drop(columns="atrial_volume")
    island["sex"] = island["sex"].map({"male": "M", "female": "F"})
    island.to_csv(folder / "island/patients.tsv", index=False, sep="\t", na_rep="NA")


def main(folder):
    shutil.copytree(Path(__file__).parent, folder, ignore=shutil.ignore_patterns("*.py", "__*"))
    rng = np.random.default_rng(0)
    export({name: patients(name, *site, rng) for name, site in HOSPITALS.items()}, folder)

    mix = HOSPITALS["university"][1]
    patients("stand-in", 11_000, mix, rng).to_csv(folder / "stand-in.csv", index=False)
    sixth = patients("new", 200, mix, rng).drop(columns="died_in_a_year")
    # The first of the sixth hospital's patients is like none of the subtypes.
    unusual = {"age": 31, "bmi": 49, "ejection_fraction": 74, "creatinine": 5.5, "sodium": 123}
    sixth.loc[0, [*unusual, "qrs", "heart_rate"]] = [*unusual.values(), 185, 145]
    sixth.to_csv(folder / "sixth-hospital.csv", index=False)


if __name__ == "__main__":
    if len(sys.argv) != 2 or Path(sys.argv[1]).exists():
        sys.exit("Give the name of a new folder.")
    main(Path(sys.argv[1]))
