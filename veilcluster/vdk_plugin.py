"""A Versatile Data Kit plugin that randomises configured columns before they are ingested.

VDK loads this module for every command, so the mechanisms are imported only once a job uses them.
"""

import ast
import json
import logging
import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pluggy import HookimplMarker

from veil_core.errors import InputError

hookimpl = HookimplMarker("vdk.plugin.run")
log = logging.getLogger(__name__)

SEQUENCE_KEY = "ingest_payload_preprocess_sequence"

Row = dict[str, Any]
Randomize = Callable[[list[Any]], list[Any]]


def _booleans(columns: list[str], epsilon: float) -> dict[str, Randomize]:
    from veilcluster.ldp import RandomizedResponse

    mechanism = RandomizedResponse([False, True], epsilon)
    return dict.fromkeys(columns, lambda values: list(mechanism.randomize(values).tolist()))


def _bit_lists(columns: dict[str, list[Any]], epsilon: float) -> dict[str, Randomize]:
    from veilcluster.ldp import UnaryEncoding

    def as_json(mechanism: UnaryEncoding) -> Randomize:  # databases such as SQLite take no lists
        return lambda values: list(map(json.dumps, mechanism.randomize(values).tolist()))

    return {name: as_json(UnaryEncoding(listed, epsilon)) for name, listed in columns.items()}


@dataclass(frozen=True)
class Step:
    name: str  # in the pre-processing sequence
    keys: str  # what its keys start with
    default_epsilon: float
    example: dict[str, Any]
    randomizers: Callable[[Any, float], dict[str, Randomize]]


STEPS = (
    Step(
        "random_response_differential_privacy",
        "differential_privacy_randomized_response",
        math.log(3),
        {"patient": ["is_smoker"]},
        _booleans,
    ),
    Step(
        "unary_encoding_differential_privacy",
        "differential_privacy_unary_encoding",
        math.log(9),
        {"patient": {"blood_type": ["A", "B", "AB", "O"]}},
        _bit_lists,
    ),
)


@hookimpl(tryfirst=True)
def vdk_configure(config_builder: Any) -> None:
    for step in STEPS:
        config_builder.add(
            key=f"{step.keys}_fields",
            default_value="",
            description=f"What {step.name} randomises, such as {json.dumps(step.example)}",
        )
        config_builder.add(
            key=f"{step.keys}_epsilon",
            default_value=step.default_epsilon,
            description="The ε that each of those values costs.",
        )


@hookimpl
def initialize_job(context: Any) -> None:
    setting = context.core_context.configuration.get_value
    sequence = [name.strip() for name in (setting(SEQUENCE_KEY) or "").split(",")]
    fields = {step.name: _fields(step, setting(f"{step.keys}_fields")) for step in STEPS}
    listed = {_table_key(table) for tables in fields.values() for table in tables}
    spent = dict.fromkeys(listed, 0.0)
    for step in STEPS:
        # Left out, the step would let raw values through; repeated, it would bias the estimates.
        if sequence.count(step.name) != bool(fields[step.name]):
            raise InputError(f"set {step.keys}_fields and list {step.name} once in {SEQUENCE_KEY}")
        epsilon = setting(f"{step.keys}_epsilon")
        tables: dict[str, dict[str, Randomize]] = {table: {} for table in listed}
        for table, columns in fields[step.name].items():
            try:
                tables[_table_key(table)] |= step.randomizers(columns, epsilon)
            except InputError as error:
                raise InputError(f"{step.keys}, table {table}: {error}") from None
            spent[_table_key(table)] += len(columns) * epsilon
        context.ingester.add_ingester_factory_method(step.name, Randomizer(tables).itself)
    for table, epsilon in sorted(spent.items()):
        log.info("Each row of table %s is randomised at ε = %.4g", table, epsilon)


@dataclass(frozen=True)
class Randomizer:
    """It keeps no state, so VDK's threads can share it."""

    tables: Mapping[str, Mapping[str, Randomize]]

    def itself(self) -> "Randomizer":
        return self

    def pre_ingest_process(
        self,
        payload: list[Row],
        destination_table: str | None = None,
        target: str | None = None,
        collection_id: str | None = None,
        metadata: Any = None,
        method: str | None = None,
    ) -> tuple[list[Row], Any]:
        # After a failure VDK hands this very list to the post-processors, so it must be empty.
        rows = [dict(row) for row in payload]
        payload.clear()
        for name, randomize in self._columns(destination_table, rows).items():
            place = f"table {destination_table}, column {name}"
            if not all(name in row for row in rows):
                raise InputError(f"{place}: a row lacks this column; check its spelling")
            try:
                reports = randomize([row[name] for row in rows])
            except InputError as error:
                raise InputError(f"{place}: {error}") from None
            for row, report in zip(rows, reports, strict=True):
                row[name] = report
        payload.extend(rows)
        return payload, metadata

    def _columns(self, table: str | None, rows: list[Row]) -> Mapping[str, Randomize]:
        if _table_key(table) in self.tables:
            return self.tables[_table_key(table)]
        guarded = {name.casefold() for columns in self.tables.values() for name in columns}
        if shared := guarded.intersection(str(name).casefold() for row in rows for name in row):
            raise InputError(
                f"table {table} is not configured but has the column {min(shared)}; correct the "
                "table's name, or list it with no columns to ingest it as it is"
            )
        return {}


def _table_key(table: str | None) -> str:
    """To a database, `main."Patient"` is `patient`."""
    return re.sub(r'.*\.|["`\[\]\s]', "", table or "").casefold()


def _fields(step: Step, setting: str | None) -> dict[str, Any]:
    text = (setting or "").strip().strip("'") or "{}"
    shape, tables = type(step.example["patient"]), None
    for parse in (json.loads, ast.literal_eval):  # the second takes single quotes
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
            tables = parse(text)
            break
    if not isinstance(tables, dict) or not all(
        isinstance(columns, shape) and all(isinstance(name, str) for name in (table, *columns))
        for table, columns in tables.items()
    ):
        raise InputError(f"{step.keys}_fields: write it like {json.dumps(step.example)}")
    _refuse_repeats(step, text)
    return tables


def _refuse_repeats(step: Step, text: str) -> None:
    """Both parsers keep only a key's last entry, so the first one's columns would pass raw."""
    for node in ast.walk(ast.parse(text.strip())):
        if isinstance(node, ast.Dict):
            keys = [ast.literal_eval(key) for key in node.keys if key]
            if repeated := [key for key in keys if keys.count(key) > 1]:
                raise InputError(f"{step.keys}_fields: {repeated[0]} is listed twice; join the two")
