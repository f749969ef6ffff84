"""A throwaway S3 server on loopback: MinIO."""

import itertools
import json
import os
import secrets
from http.client import HTTPConnection, HTTPException

import pytest

from harness.programs import server_program
from harness.throwaway import Throwaway

REGION = "us-east-1"


class S3(Throwaway):
    """A server that runs inside a `with` block and is erased after it.

    `keys` are its administrator's, as a connection's `credentials`.
    """

    def __init__(self):
        self.port = self._reserve_port()
        self.endpoint = f"http://127.0.0.1:{self.port}"
        self.keys = {"access_key_id": "test", "secret_access_key": f"s{secrets.token_hex(12)}"}
        self.client = self._client("s3")
        self._bucket_numbers = itertools.count(1)

    @property
    def environment(self):
        """The `AWS_*` variables with which a program reaches it."""
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_REGION": REGION,
            "AWS_ACCESS_KEY_ID": self.keys["access_key_id"],
            "AWS_SECRET_ACCESS_KEY": self.keys["secret_access_key"],
        }

    def start(self):
        command = [server_program("minio", "minio"), "server", self.data, "--quiet"]
        command += ["--address", f"127.0.0.1:{self.port}", "--certs-dir", self.folder / "certs"]
        env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder),
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_ROOT_USER": self.keys["access_key_id"],
            "MINIO_ROOT_PASSWORD": self.keys["secret_access_key"],
        }
        self._launch(command, env=env)

    def kill(self):
        self.crash()

    def create_bucket(self):
        bucket = Bucket(self, f"bucket{next(self._bucket_numbers)}")
        self.client.create_bucket(Bucket=bucket.name)
        return bucket

    def keys_allowing(self, *actions):
        """Temporary credentials for nothing but these actions, such as `s3:GetObject`."""
        statement = {"Effect": "Allow", "Action": actions, "Resource": ["arn:aws:s3:::*"]}
        granted = self._client("sts").assume_role(
            RoleArn="arn:minio:iam:::role/any",
            RoleSessionName="test",
            Policy=json.dumps({"Version": "2012-10-17", "Statement": [statement]}),
        )["Credentials"]
        return {
            "access_key_id": granted["AccessKeyId"],
            "secret_access_key": granted["SecretAccessKey"],
            "session_token": granted["SessionToken"],
        }

    def _client(self, service):
        # Slow to import, and pytest loads this module for every test.
        import boto3
        from botocore.config import Config

        return boto3.client(
            service,
            endpoint_url=self.endpoint,
            region_name=REGION,
            aws_access_key_id=self.keys["access_key_id"],
            aws_secret_access_key=self.keys["secret_access_key"],
            config=Config(proxies={}, defaults_mode="legacy", s3={"addressing_style": "path"}),
        )

    def _is_ready(self):
        connection = HTTPConnection("127.0.0.1", self.port, timeout=5)
        try:
            connection.request("GET", "/minio/health/cluster")
            return connection.getresponse().status == 200
        except (OSError, HTTPException):
            return False
        finally:
            connection.close()


class Bucket:
    def __init__(self, server, name):
        self.server = server
        self.name = name
        self._client = server.client

    def spec(self, **changes):
        """The `spec` of a connection to it."""
        spec = {"bucket": self.name, "region": REGION, "endpoint": self.server.endpoint}
        return spec | {"credentials": self.server.keys} | changes

    def put(self, key, body, **options):
        self._client.put_object(Bucket=self.name, Key=key, Body=body, **options)

    def get(self, key):
        return self._client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def head(self, key):
        return self._client.head_object(Bucket=self.name, Key=key)

    def delete(self, key):
        self._client.delete_object(Bucket=self.name, Key=key)

    def objects(self):
        """Every key."""
        return list(self.listing())

    def listing(self, prefix=""):
        """The `Size`, `ETag` and `LastModified` of each key that starts with `prefix`."""
        lister = self._client.get_paginator("list_objects_v2")
        pages = lister.paginate(Bucket=self.name, Prefix=prefix)
        return {each["Key"]: each for page in pages for each in page.get("Contents", [])}

    def unfinished_uploads(self, key):
        """The ids of the multipart uploads of one key. MinIO lists none by a mere prefix."""
        listed = self._client.list_multipart_uploads(Bucket=self.name, Prefix=key)
        return [each["UploadId"] for each in listed.get("Uploads", [])]


@pytest.fixture(scope="session")
def s3():
    """The server that tests share. A test that would disturb it starts an `S3` of its own."""
    with S3() as server:
        yield server


@pytest.fixture
def bucket(s3):
    """An empty bucket on the shared server."""
    return s3.create_bucket()
