"""The HTTP client that a provider's SDK is given, and the reading of its event streams."""

import socket
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from email.utils import mktime_tz, parsedate_tz
from types import ModuleType
from typing import Any

import httpx2

from cosaw.config.providers import is_local
from cosaw.config.settings import Endpoint
from cosaw.model.errors import Transient, explain
from cosaw.model.messages import MAX_BODY
from cosaw.stop import Stop


def http_client(url: str, silence: float) -> httpx2.Client:
    """It follows no redirect, which could take the key elsewhere."""
    return httpx2.Client(
        timeout=httpx2.Timeout(silence, connect=15),
        trust_env=not is_local(url),
        limits=httpx2.Limits(max_connections=None, keepalive_expiry=60),
        follow_redirects=False,
    )


def own_headers(
    endpoint: Endpoint, auth: dict[str, str], foreign: Iterable[str], omit: object
) -> dict[str, Any]:
    """The endpoint's headers. An SDK would add the `foreign` ones, which may be another's."""
    return {
        **dict.fromkeys(foreign, omit),
        **{name: value or omit for name, value in auth.items()},
        **{name.lower(): value.get_secret_value() for name, value in endpoint.headers.items()},
    }


def server_events(response: httpx2.Response, dropped: Stop) -> Iterator[httpx2.ServerSentEvent]:
    """The response's events. Unlike an SDK's reader, it gets past bytes that are not UTF-8."""
    response.headers["content-type"] = "text/event-stream"  # some proxies mislabel it
    with closing(response), dropped.calling(lambda: _hang_up(response)):
        for event in httpx2.EventSource(response, max_event_size=MAX_BODY):
            if event.data not in ("", "[DONE]"):
                yield event


@contextmanager
def explained(endpoint: Endpoint, sdk: ModuleType, *garbled: type[Exception]) -> Iterator[None]:
    """Turn an SDK's errors into cosaw's. `garbled` are those that a malformed reply causes."""
    garbled = (httpx2.HTTPError, *garbled)
    try:
        yield
    except sdk.APIStatusError as error:
        wait = _retry_after(error.response)
        raise explain(endpoint, error.status_code, error.body, wait) from None
    except sdk.APIConnectionError as error:
        raise _connection_failure(error.__cause__ or error) from None
    except garbled as error:
        raise _connection_failure(error) from None


def _retry_after(response: httpx2.Response) -> float | None:
    """The seconds for which the provider asks to be left alone."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return float(response.headers[name]) * unit
    date = parsedate_tz(response.headers.get("retry-after"))
    return mktime_tz(date) - time.time() if date else None


def _connection_failure(cause: BaseException) -> Transient:
    if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
        return Transient("unreachable", f"no connection: {cause}")
    if isinstance(cause, httpx2.TimeoutException):
        return Transient("stalled", "nothing came for half of `stall_timeout`")
    return Transient("cut", f"the reply was cut: {cause}")


def _hang_up(response: httpx2.Response) -> None:
    """Wake the reader, and let the provider stop writing. A finished connection is another's."""
    if not response.is_closed:
        with suppress(OSError):
            stream = response.extensions["network_stream"]
            stream.get_extra_info("socket").shutdown(socket.SHUT_RDWR)
