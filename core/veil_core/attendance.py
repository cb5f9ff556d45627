"""How long a study waits for a site, and what happens then."""

from pydantic import Field

from veil_core.settings import Settings

# The step of the notice by which the coordinator tells the lead to go on without a site.
ABSENT = "absent/"
# Until this step each sum is divided by the first count of rows. A site that is in that count
# cannot be left out before then, or the mean and the basis would be wrong.
BASIS_SETTLED = "shift"


class Attendance(Settings):
    # Sites start by hand, and a weekend may lie between the first and the last.
    deadline_hours: float = Field(72.0, gt=0, le=24 * 28, strict=True)
    may_miss: int = Field(0, ge=0, strict=True)  # how many sites the study may go on without

    @property
    def deadline_seconds(self) -> float:
        return self.deadline_hours * 3600
