#!/bin/sh
# Steps 1, 2 and 4 of docs/deployment.md for a trial, with made-up patients and a folder for each
# role. It asks for each site's approval. In a real study each site makes its own keys.
set -eu
sites="north south west"

veilcluster certs create --keys organiser
mkdir coordinator $sites

cat > study.toml <<'END'
name = "blood pressure"

[privacy]
epsilon = 1.0

[clustering]
k = 3

[columns]
age = { bounds = [18, 100], unit = "years" }
sbp = { bounds = [80, 220], unit = "mmHg" }
END

veilcluster certs request coordinator --host gateway --keys coordinator/keys
for site in $sites; do
    veilcluster certs request "$site" --keys "$site/keys"
done
veilcluster certs sign ./*/keys/*.csr --keys organiser --study study.toml

for site in $sites; do
    cp study.toml "$site"
    cat > "$site/site.toml" <<END
name = "$site"
table = "patients.csv"
coordinator = "gateway:8443"
END
    python - "$site" > "$site/patients.csv" <<'END'
import random, sys

random.seed(sys.argv[1])
print("age,sbp")
for age, sbp in random.choices([(32, 115), (55, 175), (78, 135)], k=2000):
    print(f"{random.gauss(age, 4):.0f},{random.gauss(sbp, 7):.0f}")
END
    veilcluster approve study.toml --site "$site/site.toml" --by trial
done
