"""The `fetch` tool, which reads a web page from a host that the user allows."""

import socket
import time
from collections.abc import Sequence
from urllib.request import getproxies, proxy_bypass

import httpx2
from bs4 import BeautifulSoup
from markdownify import MarkdownConverter
from pydantic import BaseModel, Field

from cosaw.background import in_background
from cosaw.context.files import binary
from cosaw.context.images import show_image
from cosaw.context.query import Tool, ToolError
from cosaw.context.shorten import take
from cosaw.sandbox.allow_list import AllowList, Zone, zone_of
from cosaw.stop import Stop

_LARGEST = 5 * 2**20
_SECONDS = 30
_REDIRECTS = 8
_PAGE = 5_500  # tokens
_WIDTH = 4_000  # a longer line counts as several
_PORTS = {"http": 80, "https": 443}
_ACCEPT = "text/markdown, text/plain, text/html, */*;q=0.5"


class Fetch(BaseModel, extra="forbid"):
    """The input of the `fetch` tool."""

    url: str = Field(min_length=1, max_length=2000)
    start: int = Field(1, ge=1, description="First line")


def fetch_tool(hosts: Sequence[str], stop: Stop) -> Tool[Fetch]:
    """`hosts` are entries as in `allow_hosts`."""

    def read(ask: Fetch) -> str:
        try:
            return _page(ask, AllowList(hosts))
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError) as error:
            raise ToolError(f"Cannot fetch {ask.url}: {error}") from error

    def fetch(ask: Fetch) -> str:
        # A blocked connect or read cannot be interrupted, so another thread does them.
        return stop.result(in_background(lambda: read(ask), "fetch"))

    about = f"Read documentation from the web, as text. The allowed hosts: {', '.join(hosts)}."
    return Tool("fetch", about, Fetch, fetch, parallel=True)


def _page(ask: Fetch, hosts: AllowList) -> str:
    url, deadline = httpx2.URL(ask.url), time.monotonic() + _SECONDS
    for _ in range(_REDIRECTS):
        response, data = _get(url, hosts, deadline)
        if not response.has_redirect_location:
            break
        url = url.join(response.headers["location"])
    if not response.is_success:
        raise ToolError(f"{url} answered with status {response.status_code}.")
    kind = response.headers.get("content-type", "")
    if kind.startswith("image/") and "svg" not in kind:
        return show_image(str(url), data)
    if binary(data):
        raise ToolError(f"{url} is not text.")
    text = data.decode(response.encoding or "utf-8", errors="replace")
    whole = (_markdown(text) if "html" in kind else text).strip().split("\n")
    lines = [line[at : at + _WIDTH] for line in whole for at in range(0, len(line) or 1, _WIDTH)]
    shown = take(lines[ask.start - 1 :], _PAGE)
    if (following := ask.start + len(shown)) <= len(lines):
        shown.append(f"[The page has {len(lines)} lines. Go on with start={following}.]")
    return "\n".join(shown)


def _get(url: httpx2.URL, hosts: AllowList, deadline: float) -> tuple[httpx2.Response, bytes]:
    """One request, to the very address that was admitted, unless the user's proxy leads there."""
    if url.scheme not in _PORTS or not url.host or url.userinfo:
        raise ValueError("give an http:// or https:// address, without a login")
    host = url.raw_host.decode()
    place, proxies = (host, url.port or _PORTS[url.scheme]), getproxies()
    proxy = None if proxy_bypass(host) else proxies.get(url.scheme) or proxies.get("all")
    addresses: list[str] = []

    def locate() -> Zone:
        try:
            found = socket.getaddrinfo(*place, type=socket.SOCK_STREAM)
        except socket.gaierror:
            if proxy:  # it alone may know outside names
                return Zone.PUBLIC
            raise
        addresses.extend(str(each[4][0]) for each in sorted(found, key=lambda each: each[0]))
        return max(map(zone_of, addresses))

    hosts.admit(place, locate)
    proxy = proxy if hosts.reached[host] is not Zone.THIS_MACHINE else None
    with (
        httpx2.Client(transport=httpx2.HTTPTransport(proxy=proxy), timeout=_SECONDS) as client,
        client.stream(
            "GET",
            url if proxy else url.copy_with(host=addresses[0]),
            headers={"host": url.netloc.decode(), "accept": _ACCEPT},
            extensions={} if proxy else {"sni_hostname": host},
        ) as response,
    ):
        data = bytearray()
        for piece in response.iter_bytes():
            data += piece
            if len(data) > _LARGEST or time.monotonic() > deadline:
                raise ValueError(f"it has over {_LARGEST >> 20} MB, or took over {_SECONDS} s")
    return response, bytes(data)


def _markdown(html: str) -> str:
    page = BeautifulSoup(html, "html.parser")
    for part in page(["script", "style", "svg", "img"]):
        part.decompose()
    converter = MarkdownConverter(
        heading_style="ATX", escape_underscores=False, escape_asterisks=False
    )
    try:
        return str(converter.convert_soup(page.main or page))
    except RecursionError:
        return page.get_text()
