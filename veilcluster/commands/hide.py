"""`hide`: make sensitive itemsets infrequent before transactions are shared."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from veilcluster.preparation.options import Sheet, table_format

METHOD_HELP = (
    "hybrid, milp, q-learning, greedy, sga2dt, pga2dt, cpga2dt and pso2dt delete transactions; "
    "items removes single items, which loses fewer itemsets."
)


def register(app: typer.Typer) -> None:
    app.command()(hide)


def hide(
    baskets: Annotated[
        Path,
        Argument(
            metavar="BASKETS", help="One transaction a line, or a table of transaction, item."
        ),
    ],
    sensitive: Annotated[Path, Option(metavar="FILE", help="The itemsets to hide, one a line.")],
    min_support: Annotated[
        str, Option(metavar="S", help="The share at which an itemset is frequent: 0.05 or 5%.")
    ],
    out: Annotated[Path, Option(metavar="FILE", help="Where the sanitised transactions go.")],
    method: Annotated[str, Option(metavar="M", help=METHOD_HELP)] = "hybrid",
    time_limit: Annotated[
        float, Option(metavar="SECONDS", help="For each run of the integer programme.")
    ] = 10.0,
    seed: Annotated[int, Option(metavar="N", help="For the methods that search at random.")] = 0,
    learning_curve: Annotated[
        Path | None, Option(metavar="FILE", help="Write q-learning's training here, as CSV.")
    ] = None,
    columns: Annotated[
        tuple[str, str] | None,
        Option(metavar="TRANSACTION ITEM", help="A table's two columns, if not recognised."),
    ] = None,
    lines: Annotated[
        bool, Option("--lines", help="Read one transaction a line, even if it looks like a table.")
    ] = False,
    separator: Annotated[
        Literal["space", "tab", ",", ";", "|", "none"] | None,
        Option(metavar="S", help="Between the items of a line or cell: space, tab, none or , ; |"),
    ] = None,
    sheet: Sheet = None,
) -> None:
    """Change transactions so that sensitive itemsets are not frequent. Not differential privacy."""
    from veil_core.errors import InputError
    from veil_party.hiding.files import SAY_WHICH, read_baskets, read_sensitive
    from veil_party.hiding.rereading import is_exposed
    from veilcluster import hiding
    from veilcluster.paths import check_distinct

    share, method = hiding.support_share(min_support), method.lower()
    if learning_curve and method != "q-learning":
        raise InputError("`--learning-curve` goes with `--method q-learning`")
    check_distinct([baskets, sensitive], [out, learning_curve])
    source = read_baskets(baskets, columns, lines, table_format(None, None, sheet), separator)
    itemsets = read_sensitive(sensitive, source.baskets)
    try:
        entries, report = hiding.sanitise(source.baskets, itemsets, share, method, time_limit, seed)
    except hiding.HidingFailed as failure:
        print(hiding.describe(failure.report))
        raise
    if not separator and is_exposed(source.baskets, entries, source.separator, itemsets, share):
        raise InputError(
            f"{baskets}: a sensitive itemset would still be frequent if the items were split in "
            "another way, so nothing was written; separate and quote all items alike, and name the "
            "separator with `--separator`: space, tab, ',', ';', '|', or none if each cell of a "
            "table is one item"
        )
    # A table that was misread gives itemsets no support, and would be passed on with them in it.
    if source.like_rows and report.already_hidden and not (lines or columns):
        raise InputError(
            f"{baskets}: read as {report.score.transactions:,} transactions, it leaves "
            f"{report.already_hidden:,} of {report.sensitive:,} sensitive itemsets with no need of "
            f"hiding, so nothing was written; check `--min-support`, and confirm the layout: "
            f"{SAY_WHICH}"
        )
    if learning_curve:
        hiding.write_learning_curve(learning_curve, report.learning_curve)
    source.write(out, entries)
    print(hiding.describe(report))
    print(f"Wrote {out}. This is not differential privacy: a lower support reveals the itemsets.")
