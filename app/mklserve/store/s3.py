"""S3 with a deadline on every upload. aiobotocore's `read_timeout` starts only once the body is
sent, so a store that stops reading would otherwise hold the call and its connection for ever."""

from typing import Any

from s3fs import S3FileSystem

_REPLY_SECONDS = 30
_LEAST_BYTES_A_SECOND = 50_000
_CLIENT = {"connect_timeout": 5, "read_timeout": 120, "retries": {"total_max_attempts": 2}}


class BoundedS3(S3FileSystem):  # type: ignore[misc]
    cachable = False  # Each reads the endpoint and the keys from the environment anew.
    retries = 2  # The client's own attempts end with the headers, so only these cover a body.

    def __init__(self) -> None:
        super().__init__(use_listings_cache=False, config_kwargs=_CLIENT)

    def call_s3(self, method: str, *defaults: Any, **arguments: Any) -> Any:
        seconds = _REPLY_SECONDS + len(arguments.get("Body", b"")) / _LEAST_BYTES_A_SECOND
        try:
            return super().call_s3(method, *defaults, timeout=seconds, **arguments)
        except TimeoutError:
            raise TimeoutError(f"an upload stalled for {seconds:.0f} s") from None
