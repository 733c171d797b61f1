"""Many reads at once: they leave together, give the right bytes, and can be given up."""

import os
import ssl
import threading

import pytest

import persist
from persist.batch.traffic import Traffic
from persist.blob import open_blob
from persist.blob.backend import Span
from persist.blob.s3_client import shared_clients
from persist.blob.wave import wave, widest
from persist.bulk import Handle
from persist.codecs import BytesCodec
from persist.testing import FaultyBlob
from tests.persist.blob.conftest import hasty
from tests.persist.model import noise
from tools.servers import Fault, proxy_server, rules

DATA = os.urandom(300_000)
KEY = "a b+c~%"


def go_on():
    pass


def spans_of(blob, count):
    """Store an object, and read it once, as opening a store does before any wave."""
    blob.put_if_absent(KEY, DATA)
    blob.get(KEY, 0, 1)
    return [Span(KEY, 100 * n, 100 * n + 1000) for n in range(count)]


def check_read(blob, spans):
    assert blob.get_many(spans, go_on) == [DATA[start:stop] for _, start, stop in spans]


@pytest.mark.parametrize("pays", [False, True])
def test_hundreds_of_signed_requests_leave_before_any_reply(minio, minio_url, monkeypatch, pays):
    if pays:
        monkeypatch.setenv("BITSTRATA_REQUESTER_PAYS_BUCKETS", minio_url.split("/")[2])
    with proxy_server(minio) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.endpoint)
        blob = open_blob(minio_url, timeout=600)
        spans = [*spans_of(blob, min(300, widest()) - 2), Span(KEY, 0, 200_000)]
        together, take_fault = threading.Barrier(len(spans), timeout=30), proxy.take_fault
        proxy.take_fault = lambda request: (together.wait(), take_fault(request))[1]
        proxy.rules += [rules.requester_pays] * pays
        proxy.requests.clear()
        check_read(blob, spans)
    assert [request.status for request in proxy.requests] == [206] * len(spans)
    # Only boto3 numbers its attempts, and it sent only the large read.
    assert sum("amz-sdk-request" in request.headers for request in proxy.requests) == 1


@pytest.mark.parametrize(
    "fault",
    [
        {"status": 503, "code": "SlowDown"},
        {"drop": True},
        {"truncate": True},
        {"stall": 1},
        {"strip": ("Range",)},
    ],
    ids=str,
)
def test_a_failed_read_is_sent_again_and_no_reply_goes_astray(proxy, s3_url, fault):
    blob = hasty(s3_url, timeout=10)
    spans = spans_of(blob, 6)
    proxy.inject(twice := Fault(times=2, **fault))
    check_read(blob, spans)
    assert twice.times == 0
    check_read(blob, spans[::-1])


def test_a_wave_reads_as_single_gets_do(blob):
    spans = [*spans_of(blob, 2), Span("absent", 0, 9), Span(KEY, 5, 5)]
    spans += [spans[0], Span(KEY, len(DATA) - 3, len(DATA) + 3), Span(KEY, 10**6, 10**6 + 1)]
    assert blob.get_many(spans, go_on) == [blob.get(*span) for span in spans]


def test_a_wave_keeps_its_connections_for_the_next(blob, proxy):
    spans = spans_of(blob, 8)
    for _ in range(3):
        check_read(blob, spans)
    assert len({request.client_port for request in proxy.requests}) == 8


def test_trusted_certificates_are_read_once_for_all_connections(s3_url, monkeypatch):
    loads = []
    monkeypatch.setattr(ssl.SSLContext, "load_verify_locations", lambda _, *a: loads.append(a))
    client = shared_clients.get(True, 12.345)
    context = client._endpoint.http_session._manager.connection_pool_kw["ssl_context"]
    for _ in range(2):
        context.load_verify_locations("bundle.pem", None, None)
    shared_clients.discard(client)
    assert loads == [("bundle.pem", None, None)]


def test_a_wave_begins_nothing_after_an_error():
    begun = []

    def call(item):
        begun.append(item)
        raise KeyError(item)

    with pytest.raises(KeyError):
        wave(call, range(50), 1, go_on)
    assert begun == [0]


@pytest.fixture(scope="module")
def many_parts():
    store = persist.open(blob := open_blob("memory://"))
    handle = Handle.of(store, [])
    parts = []
    for n in range(100):
        stream = store.register(str(n), "str", "str")
        stream.write(noise(2000))
        parts += persist.state.meta.arrangement_of(handle.last_seen(), stream.id).parts()
    return blob, parts


def fetcher_of(blob, **options):
    handle = Handle.of(persist.open(blob, **options), [])
    return handle.reader_of([], BytesCodec(), handle.last_seen().seqno).fetcher


@pytest.mark.parametrize("cache_bytes", [0, 2**24])
def test_the_blocks_of_many_parts_take_two_waves(many_parts, cache_bytes):
    inner, parts = many_parts
    fetcher = fetcher_of(blob := FaultyBlob(inner, concurrency=512), cache_bytes=cache_bytes)
    together = threading.Barrier(len(parts), timeout=30)
    blob.on("before", "get", "batches/", lambda _: together.wait(), times=None)
    with Traffic() as traffic:
        found = [list(blocks) for blocks in fetcher.blocks([(part, [0, 1]) for part in parts])]
    assert {len(blocks) for blocks in found} == {2}
    assert blob.count("get", "batches/") == len(traffic.sizes) == 2 * len(parts)


@pytest.mark.parametrize("count", [1, 20])
def test_a_check_ends_a_wait_for_replies_that_never_come(many_parts, count):
    inner, parts = many_parts
    fetcher = fetcher_of(blob := FaultyBlob(inner, concurrency=4))
    asked, answer, answered = threading.Event(), threading.Event(), []

    def hang(_):
        asked.set()
        answered.append(answer.wait(30))

    def check():
        if asked.is_set():
            raise TimeoutError

    blob.on("before", "get", "batches/", hang, times=None)
    with pytest.raises(TimeoutError), Traffic(check=check):
        fetcher.load_indexes(parts[:count])
    assert not answered
    answer.set()
    assert blob.count("get", "batches/") <= 4


def test_a_check_comes_before_each_read_of_local_storage(many_parts):
    inner, parts = many_parts
    fetcher = fetcher_of(blob := FaultyBlob(inner))

    def check():
        if blob.count("get", "batches/") == 3:
            raise TimeoutError

    with pytest.raises(TimeoutError), Traffic(check=check):
        fetcher.load_indexes(parts)
    assert blob.count("get", "batches/") == 3
