"""The S3 gateway as a process, and boto3 as its client."""

import os
from contextlib import contextmanager

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError

from support.cluster import TOKEN

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


def start_gateway(processes, cluster, *flags, name="s3"):
    """Returns its URL."""
    processes.spawn(name, "gateway", "s3", "--listen", "127.0.0.1:0", "--url", cluster.url, *flags)
    return processes.wait_for_log(name, r"is up at (\S+),")[1]


def connect(url, name="admin", token=TOKEN, verify=None, **config):
    return boto3.Session(name, token, region_name="us-east-1").client(
        "s3",
        endpoint_url=url,
        verify=verify,
        config=Config(retries={"total_max_attempts": 1}, proxies={}, **config),
    )


@contextmanager
def refused(code, saying=""):
    with pytest.raises(ClientError) as raised:
        yield
    error = raised.value.response["Error"]
    assert error["Code"] == code, error
    assert saying in error["Message"]


class Bucket:
    """Calls boto3 with the bucket's name: `bucket.head_object(Key="k")`."""

    def __init__(self, s3, name):
        self.s3, self.name = s3, name

    def __getattr__(self, operation):
        return lambda **arguments: getattr(self.s3, operation)(Bucket=self.name, **arguments)

    def put(self, key, data=b"", **arguments):
        return self.put_object(Key=key, Body=data, **arguments)["ETag"]

    def get(self, key, **arguments):
        return self.get_object(Key=key, **arguments)["Body"].read()

    def list_keys(self, **arguments):
        return [found["Key"] for found in self.list_objects_v2(**arguments).get("Contents", [])]

    def link(self, operation, key, seconds=60):
        """The path and query of a presigned URL."""
        url = self.s3.generate_presigned_url(operation, {"Bucket": self.name, "Key": key}, seconds)
        return url.removeprefix(self.s3.meta.endpoint_url)
