"""Retries, doubt, messages and the probe, through a proxy that breaks requests."""

import pytest

from persist.blob import open_blob
from persist.errors import NotFoundError
from tests.conftest import BUCKET
from tests.persist.blob.conftest import ATTEMPTS, hasty, refusal
from tools.servers import Fault, minio_server, proxy_server

ONCE = {"total_max_attempts": 1}


def test_opening_is_free_and_a_put_is_one_round_trip(blob, proxy):
    assert proxy.requests == []
    blob.put_if_absent("key", b"value")
    [request] = proxy.requests
    assert "expect" not in request.headers
    assert request.bytes_up == 5


@pytest.mark.parametrize(
    "fault",
    [
        {"status": 409, "code": "ConditionalRequestConflict"},
        {"status": 429},
        {"status": 400, "code": "RequestTimeout"},
        {"status": 500},
        {"status": 503, "code": "SlowDown"},
        {"drop": True},
    ],
    ids=str,
)
def test_every_operation_outlasts_a_passing_fault(blob, proxy, fault):
    for call, result in [
        (lambda: blob.put_if_absent("key", b"one"), True),
        (lambda: blob.compare_and_swap("key", b"one", b"two"), True),
        (lambda: blob.get("key"), b"two"),
        (lambda: list(blob.list()), [("key", 3)]),
        (lambda: blob.delete(["key"]), {}),
    ]:
        proxy.inject(twice := Fault(times=2, **fault))
        assert call() == result
        assert twice.times == 0


def test_a_reply_cut_short_is_read_again(blob, proxy):
    blob.put_if_absent("key", b"0123456789")
    proxy.inject(Fault(truncate=True))
    assert blob.get("key", 2, 8) == b"234567"
    proxy.inject(Fault(truncate=True))
    assert list(blob.list()) == [("key", 10)]
    proxy.inject(Fault(truncate=True, times=None))
    refusal(blob.get, "key", match="cut short")


def test_a_server_that_ignores_ranges_still_gives_the_slice(blob, proxy):
    blob.put_if_absent("key", b"0123456789")
    proxy.inject(Fault(strip=("Range",)))
    assert blob.get("key", 2, 5) == b"234"


@pytest.mark.parametrize(
    ("status", "attempts", "unapplied"),
    [
        (400, 1, True),
        (403, 1, True),
        (501, 1, True),
        (409, ATTEMPTS, True),
        (500, ATTEMPTS, False),
        (502, ATTEMPTS, False),
        (504, ATTEMPTS, False),
    ],
)
def test_a_lasting_fault_is_bounded_and_named(blob, proxy, status, attempts, unapplied):
    proxy.inject(Fault(status=status, code="Because", times=None))
    error = refusal(blob.put_if_absent, "key", b"x", match=f"{blob}/key.*{status} Because")
    assert (len(proxy.requests), error.unapplied) == (attempts, unapplied)


@pytest.mark.parametrize("first", [{"status": 500}, {"drop": True}], ids=str)
def test_doubt_outlives_later_refusals(blob, proxy, first):
    proxy.inject(Fault(**first), Fault(status=403))
    assert not refusal(blob.put_if_absent, "key", b"x").unapplied


def test_attempts_that_time_out_are_retried_and_stay_in_doubt(proxy, s3_url):
    blob = hasty(s3_url, proxy.client(read_timeout=0.02, retries=ONCE))
    proxy.inject(Fault(stall=5, times=None))
    message = f"in {ATTEMPTS} attempts: the request timed out"
    assert not refusal(blob.put_if_absent, "key", b"x", match=message).unapplied


def test_a_clients_own_retries_count_as_doubt(proxy, s3_url):
    blob = open_blob(s3_url, proxy.client(retries={"total_max_attempts": 2}))
    proxy.inject(Fault(status=500, after_effect=True), Fault(status=403))
    assert not refusal(blob.put_if_absent, "key", b"x").unapplied
    assert blob.get("key") == b"x"


def test_a_put_whose_reply_is_lost_finds_the_key_taken(blob, proxy):
    proxy.inject(Fault(drop=True, after_effect=True))
    assert blob.put_if_absent("key", b"mine") is False
    assert blob.get("key") == b"mine"


def test_a_swap_whose_reply_is_lost_knows_that_it_won(blob, proxy):
    blob.put_if_absent("head", b"old")
    proxy.inject(Fault("PUT", drop=True, after_effect=True))
    assert blob.compare_and_swap("head", b"old", b"new") is True


def test_a_missing_bucket_is_not_found(s3_url):
    blob = open_blob("s3://no-such-bucket/x")
    for call in (lambda: blob.get("head"), lambda: list(blob.list()), blob.probe):
        with pytest.raises(NotFoundError, match="bucket 'no-such-bucket' does not exist"):
            call()


def test_a_403_on_a_read_mentions_list_bucket(blob, proxy):
    proxy.inject(Fault(status=403, code="AccessDenied"))
    assert refusal(blob.get, "head", match="s3:ListBucket").refused
    proxy.inject(Fault(status=500, times=None))
    assert not refusal(blob.get, "head").refused


@pytest.mark.parametrize("name", ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])
def test_refused_credentials_are_named(minio_url, monkeypatch, name):
    monkeypatch.setenv(name, "mistyped")
    refusal(open_blob(minio_url).get, "head", match="credentials were refused")


def test_missing_credentials_are_named(s3_url, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    refusal(open_blob(s3_url).get, "head", match="no usable credentials")
    monkeypatch.setenv("AWS_PROFILE", "absent")
    refusal(open_blob(s3_url).get, "head", match="absent")


def test_a_bad_bucket_name_is_named(s3_url):
    refusal(open_blob("s3://my bucket/x").get, "head", match='Invalid bucket name "my bucket"$')


def test_an_unreachable_endpoint_is_named_and_certain():
    put = hasty("s3://bucket/x").put_if_absent
    assert refusal(put, "key", b"", match="could not connect to http://127.0.0.1").unapplied


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"strip": ("If-None-Match",)}, "ignores If-None-Match"),
        ({"strip": ("If-Match",)}, "ignores If-Match"),
        ({"status": 501, "code": "NotImplemented"}, "does not implement conditional writes"),
    ],
)
def test_the_probe_refuses_an_unsafe_server(blob, proxy, fault, message):
    proxy.inject(Fault("PUT", times=None, **fault))
    refusal(blob.probe, match=message)
    assert list(blob.list()) == []


def test_a_listing_holds_neither_markers_nor_neighbours(blob, moto):
    client = moto.client()
    for key in (blob.prefix, blob.prefix + "log/", blob.prefix[:-1] + "_other/key"):
        client.put_object(Bucket=BUCKET, Key=key, Body=b"")
    blob.put_if_absent("log/1", b"x")
    assert list(blob.list()) == [("log/1", 1)]


def test_a_listing_can_give_the_time_of_change(blob, moto):
    blob.put_if_absent("key", b"x")
    ((key, _, _, changed),) = blob.bucket.objects(blob.prefix)
    assert changed == moto.client().head_object(Bucket=BUCKET, Key=key)["LastModified"].timestamp()


def test_a_delete_reports_each_key_that_failed(s3_url, moto):
    def deny_one(parsed, **_):
        parsed["Errors"] = [{"Key": blob.prefix + "b", "Code": "AccessDenied", "Message": "no"}]

    client = moto.client()
    client.meta.events.register("after-call.s3.DeleteObjects", deny_one)
    blob = open_blob(s3_url, client)
    assert blob.delete(["a", "b"]) == {"b": "AccessDenied: no"}


def test_signed_requests_pass_the_proxy_across_a_restart_of_minio(minio, monkeypatch):
    with minio_server() as server, proxy_server(server) as proxy:
        proxy.create_bucket(BUCKET)
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.endpoint)
        blob = open_blob(f"s3://{BUCKET}/a b+c")
        proxy.requests.clear()
        assert blob.put_if_absent("key", b"value")
        server.restart()
        assert blob.get("key") == b"value"
        assert list(blob.list()) == [("key", 5)]
        assert len({request.client_port for request in proxy.requests}) == 1
