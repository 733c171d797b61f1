"""What a load did or would do."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import pyarrow as pa

from index.errors import QueryError
from index.format.version import TableVersion
from persist.bulk import whole_number

if TYPE_CHECKING:
    from index.write.load import Load


@dataclass(frozen=True, slots=True)
class LoadReport:
    """What one load did.

    Attributes:
        version: Its commit. For a repeat, that of the first load, and otherwise the newest version.
        outcome: `committed`; `repeated` if its idempotency key had been used; or `unchanged` if
            it had no new file or row. The last two change no row, and add nothing to the history.
        added: How many rows it added.
        deleted: How many rows it deleted.
    """

    version: int
    outcome: Literal["committed", "repeated", "unchanged"]
    added: int = 0
    deleted: int = 0


def load_and_report(
    find: Callable[[], TableVersion], request: "Load", on_lost_race: Callable[[], object] | None
) -> LoadReport:
    """Load into the table that `find` gives, which is a blank one if there is none yet."""
    from index.write import load as loading
    from index.write import receipts

    landed = loading.create_or_append(find, request, on_lost_race)
    if landed.edit is not None and (record := landed.edit.record) is not None:
        return LoadReport(landed.seqno, "committed", record.added, record.deleted)
    receipt = receipts.receipt_of(request.idempotency_key)
    repeated = receipt and receipts.receipt_version(landed.version, receipt) is not None
    return LoadReport(landed.seqno, "repeated" if repeated else "unchanged")


def preview_load(version: TableVersion, data: object, rows: int) -> pa.Table:
    from index.write.preview import preview

    return preview(version, data, whole_number("rows", rows, 0, None, QueryError))
