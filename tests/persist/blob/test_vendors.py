"""Kinds of bucket that differ from plain S3, each staged by a proxy that follows its rule."""

import subprocess
import sys
import uuid
from datetime import timedelta

import pytest

import index
import persist
from persist.blob import Bucket, open_blob
from persist.testing import BlobContract
from tests.conftest import BUCKET
from tests.persist.blob.conftest import hasty, refusal
from tools.servers import Fault, rules

ROWS = [{"user": "ann"}, {"user": "bob"}]


def live_a_life(url, client=None):
    """Use every kind of request that a store makes."""
    with index.open(url, client=client) as db:
        table = db.create_table("events", ROWS)
        table.append(ROWS)
        db.compact()
        db.store.gc(timedelta(0))
    with index.open(url, client=client) as db:
        assert (db.table("events").count("user = 'ann'"), db.verify()) == (2, [])


@pytest.mark.parametrize("checksums", [None, "when_required", "when_supported"])
def test_object_lock_gets_one_checksum_with_any_client(proxy, s3_url, checksums):
    proxy.rules.append(rules.object_lock)
    live_a_life(s3_url, checksums and proxy.client(request_checksum_calculation=checksums))
    puts = [request.headers for request in proxy.requests if request.method == "PUT"]
    assert {("content-md5" in own) + ("x-amz-checksum-crc32" in own) for own in puts} == {1}


def test_a_store_lives_under_minios_default_retention(minio, monkeypatch):
    name, client = uuid.uuid4().hex, minio.client()
    client.create_bucket(Bucket=name, ObjectLockEnabledForBucket=True)
    rule = {"DefaultRetention": {"Mode": "COMPLIANCE", "Days": 1}}
    client.put_object_lock_configuration(
        Bucket=name, ObjectLockConfiguration={"ObjectLockEnabled": "Enabled", "Rule": rule}
    )
    monkeypatch.setenv("AWS_ENDPOINT_URL", minio.endpoint)
    live_a_life(f"s3://{name}/store")


@pytest.mark.parametrize("from_the_start", [True, False])
@pytest.mark.parametrize("server", ["moto", "minio"])
def test_gc_says_that_a_versioned_bucket_frees_nothing(
    request, monkeypatch, server, from_the_start
):
    server, name = request.getfixturevalue(server), uuid.uuid4().hex
    client, url = server.client(), f"s3://{name}/store"
    client.create_bucket(Bucket=name)
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.endpoint)
    enable = {"Bucket": name, "VersioningConfiguration": {"Status": "Enabled"}}
    if from_the_start:
        client.put_bucket_versioning(**enable)
    persist.open(url).map("m").put("key", "secret")
    client.put_bucket_versioning(**enable)
    if from_the_start:
        command = [sys.executable, "-m", "index.cli", "gc", url, "--retention", "0", "--dry-run"]
        said = subprocess.check_output(command, text=True)
        assert "would hide 2 objects" in said and "noncurrent versions" in said
    report = persist.open(url).gc(timedelta(0))
    assert (report.deleted, report.freed_bytes, report.hidden) == (0, 0, 3)
    kept = client.list_object_versions(Bucket=name, Prefix="store/log/")["Versions"]
    assert report.hidden_bytes == sum(version["Size"] for version in kept)
    assert "noncurrent versions" in report.note


def test_a_server_that_wants_bare_etags_holds_a_store(proxy, s3_url):
    proxy.rules.append(rules.bare_etags)
    live_a_life(s3_url)


def test_bare_etags_are_learnt_without_a_probe_and_remembered(blob, proxy):
    proxy.rules.append(rules.bare_etags)
    blob.put_if_absent("key", b"one")
    assert blob.compare_and_swap("key", b"one", b"two")
    assert blob.compare_and_swap("key", b"two", b"three")
    assert [put.status for put in proxy.requests if put.method == "PUT"] == [200, 412, 200, 200]
    BlobContract().test_racing_swaps_have_one_winner(blob)


def test_a_server_that_refuses_quotes_and_ignores_bare_etags_is_unsafe(blob, proxy):
    proxy.rules.append(rules.bare_etags)
    proxy.inject(Fault("PUT", times=None, strip=("If-Match",)))
    refusal(blob.probe, match="ignores If-Match")


def test_a_server_that_matches_no_etag_is_unsafe(blob, proxy):
    refuse = Fault(status=412, code="PreconditionFailed")
    proxy.rules.append(lambda request: refuse if "if-match" in request.headers else None)
    refusal(blob.probe, match="refuses an If-Match that holds")


def test_a_directory_bucket_holds_a_store(proxy):
    name = f"{uuid.uuid4().hex}--use1-az4--x-s3"
    proxy.rules.append(rules.directory_bucket)
    proxy.create_bucket(name)
    live_a_life(f"s3://{name}/store")
    BlobContract().test_list_filters_by_prefix_and_after(open_blob(f"s3://{name}/other"))
    assert 501 not in {request.status for request in proxy.requests}


def test_a_limit_on_writes_to_one_key_only_slows_the_probe(proxy, s3_url):
    proxy.rules.append(rules.one_write_per_key(0.3))
    hasty(s3_url).probe()
    assert 429 in {request.status for request in proxy.requests}


def test_requester_pays_is_suggested_and_then_works(proxy, s3_url, monkeypatch):
    proxy.rules.append(rules.requester_pays)
    refusal(open_blob(s3_url).get, "head", match="name it in BITSTRATA_REQUESTER_PAYS_BUCKETS")
    monkeypatch.setenv("BITSTRATA_REQUESTER_PAYS_BUCKETS", f"other, {BUCKET}")
    live_a_life(s3_url)


def test_a_public_bucket_is_read_from_the_command_line(minio, monkeypatch):
    name, client = uuid.uuid4().hex, minio.client()
    client.create_bucket(Bucket=name)
    policy = (
        '{"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Principal": "*", '
        '"Action": ["s3:GetObject", "s3:ListBucket"], '
        f'"Resource": ["arn:aws:s3:::{name}", "arn:aws:s3:::{name}/*"]}}]}}'
    )
    client.put_bucket_policy(Bucket=name, Policy=policy)
    url = f"s3://{name}/store"
    with index.open(url, client=client) as db:
        db.create_table("events", ROWS)
    monkeypatch.setenv("AWS_ENDPOINT_URL", minio.endpoint)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    refusal(open_blob(url).get, "head", match="name it in BITSTRATA_PUBLIC_BUCKETS")

    monkeypatch.setenv("BITSTRATA_PUBLIC_BUCKETS", name)
    command = [sys.executable, "-m", "index.cli", "count", url, "events"]
    assert subprocess.check_output(command, text=True) == "2\n"
    refusal(open_blob(url).put_if_absent, "key", b"", match="The request had no credentials")
    refusal(Bucket(BUCKET).get, "key", match="no usable credentials")


@pytest.mark.parametrize(
    ("status", "code", "message", "advice"),
    [
        (
            403,
            "AccessDenied",
            "User: x is not authorized to perform: kms:Decrypt",
            "kms:Decrypt on",
        ),
        (400, "KMS.DisabledException", "the key is disabled", "key must be enabled"),
        (403, "InvalidObjectState", "not valid for the storage class", "is archived"),
        (403, "AllAccessDisabled", "all access is disabled", "answered 403 AllAccessDisabled"),
    ],
)
def test_a_refusal_with_another_cause_is_not_blamed_on_s3_permissions(
    blob, proxy, status, code, message, advice
):
    proxy.inject(Fault(status=status, code=code, message=message))
    assert "s3:GetObject" not in str(refusal(blob.get, "key", match=advice))
