"""What a failed S3 request means: whether to try again, whether it may have landed, what to say."""

from dataclasses import dataclass, replace
from enum import Enum, auto

from botocore import exceptions as boto
from botocore.parsers import ResponseParserError
from urllib3.exceptions import HTTPError

from persist.blob.deadline import TIMEOUT_VARIABLE, AbandonedError

PUBLIC_VARIABLE = "BITSTRATA_PUBLIC_BUCKETS"
REQUESTER_PAYS_VARIABLE = "BITSTRATA_REQUESTER_PAYS_BUCKETS"

_THROTTLES = {"SlowDown", "Throttling", "ThrottlingException", "RequestLimitExceeded"}
_EXPIRED = {"ExpiredToken", "TokenRefreshRequired"}
_BAD_CREDENTIALS = {*_EXPIRED, "InvalidAccessKeyId", "InvalidToken", "SignatureDoesNotMatch"}
_WRONG_REGION = {"AuthorizationHeaderMalformed", "PermanentRedirect"}
_MISCONFIGURED = (boto.PartialCredentialsError, boto.ProfileNotFound, boto.SSOError)
_FAILED_FETCH = (
    boto.CredentialRetrievalError,
    boto.MetadataRetrievalError,
    boto.TokenRetrievalError,
)
_BROKEN_EXCHANGE = (
    boto.ConnectionError,
    boto.HTTPClientError,
    boto.IncompleteReadError,
    boto.FlexibleChecksumError,
    ResponseParserError,
    HTTPError,
    OSError,
)
_SET_CREDENTIALS = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
_PERMISSIONS = {
    "GetObject": "s3:GetObject, and s3:ListBucket too: without it, S3 answers 403 "
    "for an object that merely does not exist",
    "HeadObject": "s3:GetObject",
    "ListObjectsV2": "s3:ListBucket",
    "PutObject": "s3:PutObject",
    "DeleteObjects": "s3:DeleteObject",
    "CreateSession": "s3express:CreateSession",
}


class NoClientError(Exception):
    """Making a client failed, so nothing was sent. The reason is this error's `__cause__`."""


class Retry(Enum):
    """How far a kind of failure is worth retrying."""

    NEVER = auto()
    TWICE = auto()
    SEVERAL_TIMES = auto()
    UNTIL_DEADLINE = auto()


@dataclass(frozen=True)
class Failure:
    """One failed attempt. `status` is 0 and `code` empty if S3 gave no answer."""

    cause: str
    retry: Retry = Retry.NEVER
    may_have_landed: bool = False
    status: int = 0
    code: str = ""
    needs_new_credentials: bool = False

    @property
    def has_expired(self) -> bool:
        """Whether the credentials were good once, so that new ones are likely to work."""
        return self.code in _EXPIRED


def diagnose(error: Exception, *, client_retries: bool, signed: bool) -> Failure:
    """Read an exception from boto3. `client_retries` says that it may hide earlier attempts."""
    if isinstance(error, NoClientError) and isinstance(error.__cause__, Exception):
        reason = diagnose(error.__cause__, client_retries=False, signed=signed)
        return replace(reason, may_have_landed=False)
    if isinstance(error, boto.ClientError) and error.operation_name in _PERMISSIONS:
        return _diagnose_reply(error, signed)
    if credentials := _diagnose_credentials(error):
        return Failure(*credentials, may_have_landed=client_retries, needs_new_credentials=True)
    if isinstance(error, boto.ParamValidationError):
        # The rest of botocore's message is the regular expression that a bucket must match.
        return Failure(" ".join(str(error).partition(": Bucket name must")[0].split()))
    if isinstance(error, boto.EndpointConnectionError | boto.ConnectTimeoutError):
        endpoint = "/".join(error.kwargs["endpoint_url"].split("/")[:3])
        cause = f"could not connect to {endpoint}. Check the network and AWS_ENDPOINT_URL"
        return Failure(cause, Retry.SEVERAL_TIMES, may_have_landed=client_retries)
    cause = f"{type(error).__name__}: {error}"
    if isinstance(error, boto.ReadTimeoutError | AbandonedError):
        cause = f"the request timed out. To wait longer, raise timeout= or {TIMEOUT_VARIABLE}"
    elif isinstance(error, boto.ConnectionClosedError):
        cause = "the connection was closed before the reply came"
    elif isinstance(error, boto.IncompleteReadError | boto.ResponseStreamingError):
        cause = "the reply was cut short"
    retry = Retry.SEVERAL_TIMES if isinstance(error, _BROKEN_EXCHANGE) else Retry.NEVER
    return Failure(cause, retry, may_have_landed=True)


def _diagnose_credentials(error: Exception) -> tuple[str, Retry] | None:
    unusable = f"there are no usable credentials ({error}). Set {_SET_CREDENTIALS}"
    if isinstance(error, boto.NoCredentialsError):
        # botocore also says this when an instance's metadata service missed one request.
        return f"{unusable}. To read a public bucket, name it in {PUBLIC_VARIABLE}", Retry.TWICE
    if isinstance(error, _MISCONFIGURED):
        return unusable, Retry.NEVER
    if isinstance(error, _FAILED_FETCH):
        return unusable, Retry.SEVERAL_TIMES
    if isinstance(error, boto.ClientError):  # From the service that gives credentials, such as STS.
        refused = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode") in (401, 403)
        return unusable, Retry.NEVER if refused else Retry.SEVERAL_TIMES
    return None


def _diagnose_reply(error: boto.ClientError, signed: bool) -> Failure:
    metadata = error.response.get("ResponseMetadata", {})
    details = error.response.get("Error", {})
    status, code = metadata.get("HTTPStatusCode", 0), details.get("Code") or ""
    reply = f"{status} {code}" if code != str(status) else code
    if message := details.get("Message"):
        reply += f": {message.rstrip('.')}"

    timed_out = status == 408 or code == "RequestTimeout"
    retry = Retry.NEVER
    if status in (429, 503) or code.removeprefix("KMS.") in _THROTTLES:
        retry = Retry.UNTIL_DEADLINE
    elif timed_out or status == 409 or code == "BadDigest" or (status >= 500 and status != 501):
        retry = Retry.SEVERAL_TIMES
    refused = (300 <= status < 500 or status in (501, 503)) and not timed_out
    explained = retry is Retry.NEVER and _explain(status, code, reply, error.operation_name, signed)
    return Failure(
        explained or f"the server answered {reply}",
        retry,
        may_have_landed=not refused or metadata.get("RetryAttempts", 0) > 0,
        status=status,
        code=code,
        needs_new_credentials=code in _BAD_CREDENTIALS,
    )


def _explain(status: int, code: str, reply: str, operation: str, signed: bool) -> str | None:
    """Say what to do about a refusal, if there is anything to add to the server's own words."""
    if status in (401, 403) and not signed:
        return (
            f"access was denied ({reply}). The request had no credentials, because "
            f"{PUBLIC_VARIABLE} names this bucket"
        )
    if code in _BAD_CREDENTIALS or status == 401:
        return f"the credentials were refused ({reply}). Check {_SET_CREDENTIALS}"
    if code in _WRONG_REGION:
        return f"the region is wrong ({reply}). Set AWS_DEFAULT_REGION to the bucket's"
    if code == "InvalidObjectState":
        return (
            f"the object is archived ({reply}). Restore it, and keep lifecycle rules from "
            "archiving objects that are still read"
        )
    if code.startswith("KMS.") or (status == 403 and " kms:" in reply):
        return (
            f"the bucket's KMS key cannot be used ({reply}). The key must be enabled, and the "
            "credentials need kms:Decrypt on it to read and kms:GenerateDataKey to write"
        )
    if status == 403 and code in ("AccessDenied", "403", ""):
        # S3's answer does not show whether the bucket is one where the requester pays.
        return (
            f"access was denied ({reply}). The credentials need {_PERMISSIONS[operation]}. "
            f"If the bucket charges its requesters, name it in {REQUESTER_PAYS_VARIABLE}"
        )
    if status == 501 and operation == "PutObject":
        return (
            f"the server does not implement conditional writes ({reply}), so it cannot hold a "
            "store. Use one that enforces If-None-Match and If-Match"
        )
    return None
