#!/bin/sh
# Installs orray's dependencies in Ray's image, which has uv.
# The date gives a node that joins next week the versions of one that joined today.
# boto3 is for Ray's autoscaler, and must suit the botocore that s3fs chooses.
exec uv pip install --system --no-cache --compile-bytecode --exclude-newer 2027-01-08T00:00:00Z \
    --requirements "$(dirname "$0")/../pyproject.toml" ray==2.61.0 boto3
