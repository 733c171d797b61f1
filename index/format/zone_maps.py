"""The stored form of zones: the least and greatest value in each block of a bucket."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from persist.bulk import BulkCodec

# A zone is a range of positions in a bucket, with the least and greatest of their values. Those are
# stored as ordinals: unsigned integers that sort as the values do. A zone with no value has `low >
# high`, and serves only to replace older zones.
ZONE = np.dtype([("start", "<u4"), ("stop", "<u4"), ("low", "<u8"), ("high", "<u8")])


def zone_key(variant_id: bytes, bucket: int) -> bytes:
    return variant_id + bucket.to_bytes(8)


def with_values(data: bytes | memoryview) -> NDArray[np.void]:
    zones = np.frombuffer(data, ZONE)
    kept: NDArray[np.void] = zones[zones["low"] <= zones["high"]]
    return kept


class _ZoneCodec(BulkCodec):
    """Zones in position order. A newer one replaces the older ones that start within it."""

    name = "bitstrata.zones"

    def merge(self, older: bytes, newer: bytes) -> bytes:
        last_stop = older[4 - ZONE.itemsize : 8 - ZONE.itemsize]
        if int.from_bytes(last_stop, "little") <= int.from_bytes(newer[:4], "little"):
            return older + newer
        old, new = np.frombuffer(older, ZONE), np.frombuffer(newer, ZONE)
        before = np.searchsorted(new["start"], old["start"], "right") - 1
        kept = old[(before < 0) | (old["start"] >= new["stop"][before])]
        zones = np.concatenate([kept, new])
        return zones[np.argsort(zones["start"])].tobytes()

    def settle(self, vals: pa.Array) -> pa.Array:
        given = vals.to_pylist()
        settled = [with_values(data).tobytes() or None for data in given]
        return vals if settled == given else pa.array(settled, pa.large_binary())


ZONES = _ZoneCodec()
