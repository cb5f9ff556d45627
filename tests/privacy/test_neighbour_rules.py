"""What follows from protecting a person's values, where their presence is known."""

from fractions import Fraction

import numpy as np
import pytest

from fixtures import cube_study
from veil_core.errors import InputError, Refused
from veil_core.study import Study
from veil_party.gate.accounting import cost_of
from veil_party.site.attend import checked_table, on_record
from veil_party.site.ledger import Ledger
from veil_party.site.site_file import Site
from veil_party.tables import TableFormat, read_table

GROUPS, ROWS = cube_study(privacy={"epsilon": 2}), cube_study(privacy={"masking": "rows"})


@pytest.mark.parametrize("studies", [(GROUPS, ROWS), (ROWS, GROUPS)])
def test_a_mix_of_rules_is_held_under_the_cap_as_replacing(studies):
    ledger, (first, second) = Ledger(), studies
    ledger.charge(first.hash, "first", cost_of(first), 3, 1e-6)
    with pytest.raises(Refused, match="past its cap"):
        ledger.charge(second.hash, "second", cost_of(second), 3, 1e-6)
    ledger.charge(second.hash, "second", cost_of(second), 6, 1e-6)
    assert ledger.total().rho == 4 * cost_of(GROUPS).rho + cost_of(ROWS).rho
    assert ledger.total().pure_epsilon == cost_of(ROWS).pure_epsilon > Fraction(1, 2)


@pytest.mark.parametrize(
    ("bounds", "cells", "answer"),
    [
        (["2019-01-01", "2021-01-01"], ["01/02/2020", "13/02/2020"], {"date_format": "%d/%m/%Y"}),
        ([0, 2000], ["1,234", "1,5"], {"decimal": ","}),
        ([0, 2000], ["1,234", "1,234.5"], {"decimal": "."}),
    ],
)
def test_one_persons_cell_never_settles_anothers(tmp_path, bounds, cells, answer):
    path = tmp_path / "table.csv"
    path.write_text("value;other\n" + "".join(f"{cell};1\n" for cell in cells))
    settings = {"name": "t", "clustering": {"k": 2}, "columns": {"value": {"bounds": bounds}}}
    groups = Study.model_validate(settings)
    rows = groups.changed(privacy={"masking": "rows"})
    with pytest.raises(InputError, match="row 1"):
        read_table(path, rows)
    declared = read_table(path, rows, {}, TableFormat(**answer))
    np.testing.assert_array_equal(declared.features, read_table(path, groups).features)


def test_a_table_may_be_reordered_during_a_study_but_not_scrambled(tmp_path):
    site, ledger = Site(name="north", table=tmp_path / "table.csv"), Ledger()
    rows = np.random.default_rng(0).uniform(-1, 1, (50, 3))

    def check(rows):
        np.savetxt(site.table, rows, "%.4f", ",", header="x0,x1,x2", comments="")
        return checked_table(site, GROUPS, ledger)

    on_record(None, GROUPS, check(rows), ledger)
    check(rows[::-1])
    with pytest.raises(InputError, match="has changed"):
        check(np.column_stack([np.sort(rows[:, 0]), rows[:, 1:]]))
