"""The table of formats. A file has the first one that recognises it."""

from index.input.formats import aws, clouds, plain, system, web, zeek
from index.input.formats.declaration import Format
from index.input.formats.envelopes import JSON
from index.input.formats.tables import Csv

FORMATS: dict[str, Format] = {
    "cloudwatch": aws.CLOUDWATCH,
    "azure": clouds.AZURE,
    "otlp": clouds.OTLP,
    "journal": system.JOURNAL,
    "json": JSON,
    "zeek": zeek.ZEEK,
    "cloudfront": aws.CLOUDFRONT,
    "w3c": web.W3C,
    "vpc-flow": aws.VPC_FLOW,
    "alb": aws.ALB,
    "s3-access": aws.S3_ACCESS,
    "cri": system.CRI,
    "combined": web.COMBINED,
    "syslog": system.SYSLOG,
    "logfmt": plain.LOGFMT,
    "pattern": plain.PATTERN,
    "csv": Csv(tabs=False),
    "tsv": Csv(tabs=True),
    "log": plain.LOG,
    "lines": plain.LINES,
}
