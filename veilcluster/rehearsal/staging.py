"""A throwaway consortium: certificates, keys, site files and approvals in one folder."""

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

import tomli_w

from veil_core.envelopes import COORDINATOR
from veil_core.files import write_text
from veil_core.sealing import pin
from veil_core.study import Study
from veil_core.tls.authority import create_authority
from veil_core.tls.kit import read_sealing_key, request_certificate
from veil_party.site.ledger import Ledger
from veil_party.site.policy import Policy
from veil_party.tables import TableFormat

AS_FOUND = TableFormat()


def stage(
    folder: Path, study: Study, tables: Mapping[str, Path], reading: TableFormat = AS_FOUND
) -> Study:
    """Write `keys/`, `study.toml` and a `<party>.site` for each table; return the pinned study."""
    keys = folder / "keys"
    requests = [request_certificate(keys, name) for name in tables]
    create_authority(keys).sign([*requests, request_certificate(keys, COORDINATOR, ("127.0.0.1",))])
    study = study.changed(
        parties=[{"name": name, "key": pin(read_sealing_key(keys, name))} for name in tables],
        columns={
            name: column.model_dump(exclude_defaults=True, exclude={"from_data"})
            for name, column in study.columns.items()
        },
    )
    write_text(folder / "study.toml", study.to_toml())
    for name, table in tables.items():
        site = {
            "name": name,
            "table": str(table.absolute()),
            "ledger": f"{name}.ledger",
            "policy": Policy.allowing(study).model_dump(exclude_none=True),
            "reading": reading.model_dump(exclude_defaults=True),
        }
        write_text(folder / f"{name}.site", tomli_w.dumps(site))
        with closing(Ledger(folder / f"{name}.ledger")) as ledger:
            ledger.decide(study.hash, study.name, "rehearsal", approved=True)
    return study
