"""Boolean filters over event data, answered from Roaring bitmaps."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from index.api.database import Database, open
    from index.api.table import Table
    from index.api.writer import Writer
    from index.bitmap.index import BitmapIndex
    from index.bitmap.source import ArrangementSource
    from index.errors import DuplicateKeyError, InputError, QueryError
    from index.format.history import Commit
    from index.input import Files
    from index.query.changes import Change, Diff
    from index.query.context import PageMetrics
    from index.query.log import LogEntry
    from index.query.pages import Page
    from index.query.sizes import IndexInfo
    from index.scan import (
        BitmapBucketIteratorSource,
        BitmapBucketSource,
        BitmapExpression,
        BitmapKey,
        BitmapLiteral,
        BitmapQuery,
        BitmapScanError,
        BitmapScanMetrics,
        BitmapTerm,
        BucketItem,
        BucketStream,
        Item,
        ScanCancelledError,
        ScanDirection,
        ScanFaultError,
        ScanLimitError,
        Watermark,
        Watermarked,
        WatermarkedBucketStream,
        as_query,
        buckets_with_watermarks,
        dense_universe_buckets,
        eval_bitmap_query_bucket_iter,
        eval_bitmap_query_stream,
        flatten_watermarked_buckets,
    )
    from index.upkeep.report import CompactReport
    from index.watch.consuming import Batch
    from index.write.report import LoadReport

    __version__: str

__all__ = [
    "ArrangementSource",
    "Batch",
    "BitmapBucketIteratorSource",
    "BitmapBucketSource",
    "BitmapExpression",
    "BitmapIndex",
    "BitmapKey",
    "BitmapLiteral",
    "BitmapQuery",
    "BitmapScanError",
    "BitmapScanMetrics",
    "BitmapTerm",
    "BucketItem",
    "BucketStream",
    "Change",
    "Commit",
    "CompactReport",
    "Database",
    "Diff",
    "DuplicateKeyError",
    "Files",
    "IndexInfo",
    "InputError",
    "Item",
    "LoadReport",
    "LogEntry",
    "Page",
    "PageMetrics",
    "QueryError",
    "ScanCancelledError",
    "ScanDirection",
    "ScanFaultError",
    "ScanLimitError",
    "Table",
    "Watermark",
    "Watermarked",
    "WatermarkedBucketStream",
    "Writer",
    "as_query",
    "buckets_with_watermarks",
    "dense_universe_buckets",
    "eval_bitmap_query_bucket_iter",
    "eval_bitmap_query_stream",
    "flatten_watermarked_buckets",
    "open",
]

# Each name is imported on first use, so that a command loads only what it needs, and can handle
# Ctrl-C before the slow imports begin. The names that are not listed here come from `index.scan`.
_MODULES = {
    "BitmapIndex": "index.bitmap.index",
    "ArrangementSource": "index.bitmap.source",
    "DuplicateKeyError": "index.errors",
    "InputError": "index.errors",
    "QueryError": "index.errors",
    "Files": "index.input",
    "Database": "index.api.database",
    "open": "index.api.database",
    "Change": "index.query.changes",
    "Diff": "index.query.changes",
    "PageMetrics": "index.query.context",
    "Page": "index.query.pages",
    "Commit": "index.format.history",
    "CompactReport": "index.upkeep.report",
    "LoadReport": "index.write.report",
    "LogEntry": "index.query.log",
    "IndexInfo": "index.query.sizes",
    "Batch": "index.watch.consuming",
    "Table": "index.api.table",
    "Writer": "index.api.writer",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return import_module("importlib.metadata").version("bitstrata")
        if name not in __all__:
            return _submodule(name)
        value = globals()[name] = getattr(import_module(_MODULES.get(name, "index.scan")), name)
        return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def _submodule(name: str) -> object:
    """Let `index.scan` and the like be used after a plain `import index`."""
    if name not in ("bitmap", "errors", "filters", "input", "scan", "values"):
        raise AttributeError(f"module 'index' has no attribute {name!r}")
    return import_module(f"index.{name}")
