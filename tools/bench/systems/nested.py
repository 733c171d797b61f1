"""The peers on nested events. Each loads the files as its manual says, and asks in its own SQL."""

import re
from pathlib import Path

import pyarrow as pa

from tools.bench.data import Dataset
from tools.bench.systems.clickhouse import ClickHouse
from tools.bench.systems.duck import DuckDb
from tools.bench.work import Query

_FEW = "LowCardinality(String)"
# With more dynamic paths, ClickHouse runs out of file handles.
_CLICKHOUSE_COLUMNS = f"""
    eventVersion {_FEW}, eventTime DateTime64(0, 'UTC'), eventSource {_FEW}, eventName {_FEW},
    userIdentity JSON(userName {_FEW}, accessKeyId {_FEW}), readOnly Bool,
    requestParameters JSON(max_dynamic_paths = 128, bucketName {_FEW}),
    responseElements JSON(max_dynamic_paths = 128),
    additionalEventData JSON(bytesTransferredOut Nullable(Int64)), resources Array(JSON),
    tlsDetails JSON, awsRegion {_FEW}, sourceIPAddress String, userAgent {_FEW}, requestID UUID,
    eventID String, eventType {_FEW}, managementEvent Bool, recipientAccountId {_FEW},
    eventCategory {_FEW}, errorCode {_FEW}, errorMessage String,
    sessionCredentialFromConsole {_FEW}, vpcEndpointId String
"""


class NestedDuckDb(DuckDb):
    """`read_json` makes structs of the steady objects, and maps of JSON of the others."""

    @classmethod
    def load(cls, data: Dataset, place: str) -> None:
        import duckdb

        Path(place).mkdir(parents=True)
        with duckdb.connect(f"{place}/t.duckdb") as db:
            db.execute("SET enable_progress_bar = false")
            rows = "read_json(?, map_inference_threshold = 100)"
            db.execute(f"CREATE TABLE t AS FROM {rows}", [f"{data.path}/*.gz"])

    @staticmethod
    def translated(text: str) -> str:
        text = re.sub(r"search\('(.*?)'\)", r"t::VARCHAR LIKE '%\1%'", text)
        return re.sub(r"(requestParameters)\.(\w+)", r"(\1['\2'] ->> '$')", text)

    def sql(self, text: str) -> pa.Table:
        return super().sql(self.translated(text))

    def count(self, query: Query) -> int:
        return super().count(Query("count", self.translated(query.sql)))


class NestedClickHouse(ClickHouse):
    """Its columns have types that are fitted to the events and the queries."""

    @classmethod
    def load(cls, data: Dataset, place: str) -> None:
        files = cls._quoted(f"{data.path.resolve()}/*.gz")
        cls._run(
            place,
            f"CREATE TABLE t ({_CLICKHOUSE_COLUMNS}) ENGINE MergeTree ORDER BY eventTime",
            "SET date_time_input_format = 'best_effort'",
            f"INSERT INTO t SELECT * FROM file({files}, JSONEachRow)",
            "OPTIMIZE TABLE t FINAL",
        )

    @classmethod
    def add_search(cls, data: Dataset, place: str) -> bool:
        """No one index covers all its columns, so the events are stored again as lines of text."""
        files = cls._quoted(f"{data.path.resolve()}/*.gz")
        columns = "line String CODEC(ZSTD), INDEX words line TYPE text(tokenizer='splitByNonAlpha')"
        cls._run(
            place,
            f"CREATE TABLE lines ({columns}) ENGINE MergeTree ORDER BY tuple()",
            f"INSERT INTO lines SELECT * FROM file({files}, LineAsString)",
            "OPTIMIZE TABLE lines FINAL",
        )
        return True

    def sql(self, text: str) -> pa.Table:
        def search(found: re.Match[str]) -> str:
            words = re.findall(r"\w+", term := found[1])
            phrase = "" if words == [term] else f" AND position(line, '{term}') > 0"
            return f"FROM lines WHERE hasAllTokens(line, {words}){phrase}"

        return super().sql(re.sub(r"FROM t WHERE search\('(.*?)'\)", search, text))
