"""A site's own file: its table, its keys, its policy and its way to the coordinator."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from veil_core.errors import InputError
from veil_core.sealing import Keyring
from veil_core.settings import Settings, read_settings
from veil_core.study import PartyName, Study
from veil_core.tls.kit import read_kit, read_sealing_key
from veil_core.transport import parse_address
from veil_party.network.proxy import check_proxy
from veil_party.network.route import Route
from veil_party.site.policy import Policy
from veil_party.tables import ColumnSource, SiteTable, TableFormat, read_table


def _check_address(text: str) -> str:
    return str(parse_address(text))


class Site(Settings):
    format: Literal[1] = 1
    name: PartyName
    table: Path
    coordinator: Annotated[str, AfterValidator(_check_address)] | None = None
    proxy: Annotated[str, AfterValidator(check_proxy)] | None = None
    keys: Path = Path("keys")
    ledger: Path = Path("ledger.sqlite")
    policy: Policy = Field(default_factory=Policy)
    columns: dict[str, ColumnSource] = Field(default_factory=dict)
    reading: TableFormat = Field(default_factory=TableFormat)

    def route(self) -> Route:
        return Route.to(self.coordinator, read_kit(self.keys, self.name), self.proxy)

    def keyring(self, study: Study) -> Keyring:
        return Keyring(study, self.name, read_sealing_key(self.keys, self.name))

    def read_table(self, study: Study) -> SiteTable:
        return read_table(self.table, study.at(self.name), self.columns, self.reading)


def read_site(path: Path) -> Site:
    """Paths in the file count from its folder, so that one site file always means one ledger."""
    if not path.exists():
        raise InputError(
            f"{path}: no such site file; write one with `name`, `table` and `coordinator`, or "
            "point to yours with --site"
        )
    site = read_settings(Site, path)
    folder = (path.resolve() if path.is_symlink() else path).parent
    paths = {key: folder / value.expanduser() for key, value in site if isinstance(value, Path)}
    return site.model_copy(update=paths)
