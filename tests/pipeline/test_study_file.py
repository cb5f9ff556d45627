import tomllib

import pytest

from veil_core.errors import InputError
from veil_core.study import Study, read_study

GOOD = """
name = "heart"
[privacy]
epsilon = 1
[clustering]
k = 2
[columns]
age = { bounds = [25, 80] }
seen = { bounds = [2020-01-01, 2026-12-31] }
sex = { categories = [0, 1] }
"""


def read(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "study.toml"
    path.write_bytes(text.encode(encoding))
    return read_study(path)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("epsilon = 1", "epsilom = 1", "did you mean `epsilon`"),
        ("epsilon = 1", "epsilon = -1", "privacy.epsilon"),
        ("epsilon = 1", "epsilon = nan", "privacy.epsilon"),
        ("epsilon = 1", "epsilon = true", "privacy.epsilon"),
        ("epsilon = 1", "noise = false", "only with the `rows` masking"),
        ("k = 2", "", "clustering.k: is missing"),
        ("k = 2", "k = 2.5", "whole number"),
        ("k = 2", 'k = "8-2"', "smaller end first"),
        ("[25, 80]", "[80, 25]", "columns.age: the lower bound"),
        ("[0, 1]", '[1, "1.0"]', "columns.sex: a category is listed twice"),
        ("sex =", "Age =", "letter case"),
        ("[columns]", "[columns", "not valid TOML.*line 7"),
        ("[columns]", "[basis]\nmatrix = [[1, 0]]\n[columns]", "basis.matrix"),
    ],
)
def test_a_bad_study_names_the_file_and_the_place(tmp_path, old, new, cause):
    with pytest.raises(InputError, match=f"study.toml: .*{cause}"):
        read(tmp_path, GOOD.replace(old, new))


def test_the_hash_follows_the_settings_and_not_the_layout(tmp_path):
    study = read(tmp_path, GOOD)
    saved_on_windows = "# agreed in March" + GOOD.replace("\n", "\r\n").replace("= 1\r", "= 1.0\r")
    assert read(tmp_path, saved_on_windows, "utf-8-sig").hash == study.hash
    assert Study.model_validate(tomllib.loads(study.to_toml())).hash == study.hash
    changes = [
        ("80]", "81]"),
        ("k = 2", "k = 3"),
        ("epsilon = 1", "epsilon = 2"),
        ("[0, 1]", "[1, 0]"),
    ]
    hashes = {read(tmp_path, GOOD.replace(*change)).hash for change in changes}
    assert len(hashes | {study.hash}) == 5
