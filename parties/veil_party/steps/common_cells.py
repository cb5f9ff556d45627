"""Step 4 for sites that can afford one round only: all count their rows in the same cells.

Each site still forms its own groups with its own full noise. But the lead can add up the sites'
sums, and so gets groups that are √(sites) times less noisy than any one site's.
"""

from dataclasses import dataclass

import numpy as np

from veil_core.errors import ProtocolError
from veil_core.findings import Cloud
from veil_party.budget import Answer, Budget
from veil_party.messages import Basis, CommonCells
from veil_party.steps.groups import GROWING, KEEPING_MARGIN, first_groups, plan_growth
from veil_party.steps.lloyd import Groups, Stepper


@dataclass(frozen=True)
class CommonRound:
    budget: Budget
    basis: Basis
    k: int

    def cells(self, rows: float, noise: float, rng: np.random.Generator) -> CommonCells:
        """Cells for all the rows, given the noise in the total of the sites' sums."""
        count = plan_growth(self.basis.variances, rows, self.k, noise, most=1).groups
        start = first_groups(self.basis.variances, rows, count, rng)
        return CommonCells(
            query=self._stepper.query(start, GROWING, noise), shares=start.sizes / rows
        )

    def cloud(self, cells: CommonCells, answer: Answer, rows: float, site: int) -> Cloud:
        query = cells.query
        if answer.sums.shape != (len(cells.shares), len(self.basis.variances) + 2):
            raise ProtocolError("the sums do not fit the common cells")
        if cells.shares.min() <= 0:
            raise ProtocolError("each common cell needs a positive share of the rows")
        sizes = cells.shares * rows
        start = Groups(query.prototypes, sizes, query.spreads, np.zeros(query.prototypes.shape))
        step = self._stepper.read(start, GROWING, query, answer)
        return step.cloud(step.worth_keeping(self.k, KEEPING_MARGIN), site)

    @property
    def _stepper(self) -> Stepper:
        return Stepper(self.budget, "masking", self.basis.frame, self.basis.variances)
