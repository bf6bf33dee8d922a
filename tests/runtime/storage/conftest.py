from tests.support.stores import azurite, bucket, minio, proxy  # noqa: F401
