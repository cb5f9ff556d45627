"""What a site allows, whatever a study asks."""

from collections.abc import Sequence

from pydantic import Field

from veil_core.errors import Refused
from veil_core.settings import Settings
from veil_core.study import Masking, Study


class Policy(Settings):
    total_epsilon: float = Field(1.0, gt=0)  # the cap on all studies of this data set together
    largest_epsilon: float | None = Field(None, gt=0)  # of any one study
    delta: float = Field(1e-6, gt=0, lt=1)
    maskings: tuple[Masking, ...] = ("groups", "joint")
    honest_parties: int = Field(1, ge=1)  # the most parties whose honesty the site will rely on
    no_noise: bool = False
    vertical: bool = False  # such a study shows the other parties who is in this table
    columns: tuple[str, ...] | None = None  # the only columns that a study may use
    public_columns: tuple[str, ...] = ()  # those that may leave in the clear, if a study asks

    @classmethod
    def allowing(cls, study: Study) -> "Policy":
        """Just what `study` needs: for someone who holds all the tables anyway."""
        privacy = study.privacy
        return cls(
            total_epsilon=privacy.epsilon,
            delta=privacy.delta,
            maskings=(privacy.masking,),
            honest_parties=privacy.honest_parties,
            no_noise=not privacy.noise,
            vertical=study.is_vertical,
            public_columns=study.clear_columns,
        )

    def check(self, study: Study) -> None:
        privacy, objections = study.privacy, []
        if not privacy.noise and not self.no_noise:
            objections.append("it adds no noise, so nothing is guaranteed (policy.no_noise)")
        if study.is_vertical and not self.vertical:
            objections.append("it shows the others which people are in common (policy.vertical)")
        if privacy.masking not in self.maskings:
            objections.append(f"it uses the `{privacy.masking}` masking (policy.maskings)")
        if privacy.honest_parties > self.honest_parties:
            objections.append(
                f"it relies on {privacy.honest_parties} honest parties (policy.honest_parties)"
            )
        if privacy.delta > self.delta:
            objections.append(f"its δ is {privacy.delta:g} (policy.delta)")
        if clear := [name for name in study.clear_columns if name not in self.public_columns]:
            objections.append(f"it sends {', '.join(clear)} in the clear (policy.public_columns)")
        if study.previous and study.previous.from_data:
            objections.append("its [previous] centres come from a model that is not private")
        self.check_contents(study, objections)

    def check_contents(self, study: Study, earlier: Sequence[str] = ()) -> None:
        """The limits that hold however the table is released."""
        privacy, objections = study.privacy, list(earlier)
        if self.largest_epsilon is not None and privacy.epsilon > self.largest_epsilon:
            objections.append(f"its ε is {privacy.epsilon:g} (policy.largest_epsilon)")
        if self.columns is not None:
            allowed = {name.strip().casefold() for name in self.columns}
            used = [*study.columns, *([study.table.id or ""] if study.is_vertical else [])]
            if others := [name for name in used if name.strip().casefold() not in allowed]:
                objections.append(f"it uses {', '.join(others)} (policy.columns)")
        if unconfirmed := [name for name, column in study.columns.items() if column.from_data]:
            objections.append(
                f"the bounds or categories of {', '.join(unconfirmed)} were taken from data; "
                "confirm that they are public knowledge, then delete their `from_data` marks"
            )
        if objections:
            raise Refused(f"this site does not allow study {study.name}: {'; '.join(objections)}")
