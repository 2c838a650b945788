"""Looks for a secret in files, in each form that a library may have written it in."""

import base64
import uuid
from urllib.parse import quote

import boto3
from moto.server import ThreadedMotoServer


class Bucket:
    """A bucket of an S3 server on loopback. Its `address` holds the `secret`."""

    def __enter__(self):
        self._server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        self._server.start()
        endpoint = f"127.0.0.1:{self._server.get_host_and_port()[1]}"
        keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
        self._client = boto3.client("s3", "us-east-1", endpoint_url=f"http://{endpoint}", **keys)
        self._name, self.secret = uuid.uuid4().hex, f"{uuid.uuid4().hex}+key"
        self._client.create_bucket(Bucket=self._name)
        options = f"endpoint_override={endpoint}&scheme=http&region=us-east-1"
        self.address = f"s3://test:{quote(self.secret)}@{self._name}/w2v?{options}"
        return self

    def __exit__(self, *_):
        self._server.stop()

    def names(self):
        return [item["Key"] for item in self._client.list_objects_v2(Bucket=self._name).get("Contents", [])]

    def read(self, name):
        return self._client.get_object(Bucket=self._name, Key=name)["Body"].read()


def forms(secret):
    """The secret as it is and percent-encoded, and each of those as it shows in hex and in base64."""
    for plain in {secret.encode(), quote(secret).encode()}:
        yield plain
        yield plain.hex().encode()
        for offset in range(3):  # base64 takes three bytes at a time, so the ends depend on the neighbours
            for encode in (base64.b64encode, base64.urlsafe_b64encode):
                yield encode(bytes(offset) + plain)[4:-4]


def holds(content, secret):
    return any(form in content for form in forms(secret))


def holding(secret, *folders):
    """The files under these folders that have the secret in their name or their content."""
    found = []
    for file in (file for folder in folders for file in folder.rglob("*") if file.is_file()):
        try:
            content = file.read_bytes()
        except FileNotFoundError:  # a running cluster has removed it
            continue
        if holds(bytes(file) + content, secret):
            found.append(file)
    return found


def holding_in_bucket(bucket):
    return [name for name in bucket.names() if holds(bucket.read(name), bucket.secret)]
