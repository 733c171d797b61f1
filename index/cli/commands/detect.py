"""`detect`: running rules over the rows that they have not seen."""

import json
from collections import Counter
from typing import Annotated

import pyarrow as pa
from click import BadParameter

from index.cli.arguments import (
    AsOf,
    FormatFlag,
    OutputFile,
    Parameters,
    StorePath,
    TableName,
    Unguarded,
    format_of,
    open_to_read,
    open_to_write,
    pairs_of,
    params_of,
)
from index.cli.errors import CommandError
from index.cli.output.amounts import counted
from index.cli.output.formats import write_table
from index.cli.output.streams import destination, note
from index.cli.signatures import Argument, Option
from index.values.buffers import from_integers, text_array


def detect(
    store: StorePath,
    table: TableName,
    paths: Annotated[
        list[str] | None, Argument(metavar="[RULES]...", help="Sigma files, or folders of them.")
    ] = None,
    rule: Annotated[
        list[str] | None, Option("--rule", metavar="NAME=WHERE", help="A rule that is a filter.")
    ] = None,
    into: Annotated[str, Option("--into", metavar="T", help="The table of alerts.")] = "alerts",
    dry_run: Annotated[
        bool, Option("--dry-run", help="Write each rule's count, and store nothing.")
    ] = False,
    as_of: AsOf = None,
    param: Parameters = None,
    format: FormatFlag = None,
    output: OutputFile = None,
    unguarded: Unguarded = False,
) -> None:
    """Run rules over the rows they have not seen, and store alerts.

    It writes the new alerts. A new rule covers the history first, and no alert comes twice.

    Examples:
      bitstrata detect data trail sigma/rules/cloud/aws/
      bitstrata detect data trail --rule "root=userIdentity.type = 'Root'" --dry-run
    """
    filters = pairs_of("--rule", rule)
    if not (paths or filters):
        raise BadParameter("give Sigma files or folders, or --rule NAME=WHERE")
    if as_of is not None and not dry_run:
        raise BadParameter("an old version is read-only. Add --dry-run", param_hint="--as-of")
    rules: list[dict[str, str] | str] = [*({name: text} for name, text in filters), *(paths or ())]
    params = params_of(param, "\n".join(where for _, where in filters))
    format = format_of(format, output)
    opened = open_to_read if dry_run else open_to_write
    with opened(store) as database, destination(output) as sink:
        try:
            alerts = database.table(table, as_of).detect(rules, into, params, dry_run=dry_run)
        except ImportError as error:
            raise CommandError(str(error)) from None
        names = json.loads(alerts.schema.metadata[b"rules"])
        shown = _counts(alerts, names) if dry_run else alerts.replace_schema_metadata()
        write_table(sink, format, shown, not unguarded)
    summary = f"{counted(len(alerts), 'new alert')} from {counted(len(names), 'rule')}"
    note(f"{summary}. Nothing was stored" if dry_run else summary)


def _counts(alerts: pa.Table, names: list[str]) -> pa.Table:
    """Return each rule's count, the greatest first."""
    counts = Counter(dict.fromkeys(names, 0))
    counts.update(
        {own["values"]: own["counts"] for own in alerts["rule"].value_counts().to_pylist()}
    )
    rules, numbers = zip(*counts.most_common(), strict=True)
    return pa.table(
        {"rule": text_array(rules, pa.string()), "count": from_integers([*numbers], pa.int64())}
    )
