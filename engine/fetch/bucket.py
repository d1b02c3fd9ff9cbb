"""Public buckets over plain HTTPS. No cloud SDK is involved, so nothing looks for credentials."""

import http.client
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

from tqdm import tqdm

from finefield.errors import InputError, Option
from finefield.progress import Progress

ADDRESSES = {
    "noaa-nws-aorc-v1-1-1km": "https://{}.s3.amazonaws.com",
    "gcp-public-data-arco-era5": "https://storage.googleapis.com/{}",
    "copernicus-dem-90m": "https://{}.s3.amazonaws.com",
    "noaa-ghcn-pds": "https://{}.s3.amazonaws.com",
    "global-historical-climatology-network": "https://www.ncei.noaa.gov/oa/{}",
}
ATTEMPTS = 6
FIRST_PAUSE = 1.0  # seconds; it doubles
TIMEOUT = 60.0  # seconds of silence
THREADS = 8
FAILURES = (OSError, http.client.HTTPException)


def _is_transient(error: BaseException) -> bool:
    if isinstance(error, urllib.error.HTTPError):
        return error.code in (408, 429) or error.code >= 500
    return isinstance(error, FAILURES)


def _read(url: str) -> bytes:
    with urllib.request.urlopen(url, timeout=TIMEOUT) as response:
        return response.read()


@dataclass(frozen=True)
class Bucket:
    name: str
    mirror: str | None

    @property
    def address(self) -> str:
        template = f"{self.mirror.rstrip('/')}/{{}}" if self.mirror else ADDRESSES[self.name]
        return template.replace("{}", self.name)

    def get(self, key: str, query: str = "") -> bytes | None:
        """The content, or None if the server has no such key. Any other failure raises."""
        import tenacity  # of the fetch extra

        url = f"{self.address}/{urllib.parse.quote(key)}{query}"
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_transient),
            stop=tenacity.stop_after_attempt(ATTEMPTS),
            wait=tenacity.wait_exponential(FIRST_PAUSE),
            reraise=True,
        )
        try:
            return retrying(_read, url)
        except FAILURES as error:
            if getattr(error, "code", None) == 404:
                return None
            raise InputError(
                f"Cannot get {url}: {error}. Run the command again to go on from here."
            ) from None

    def require(self, key: str, query: str = "") -> bytes:
        content = self.get(key, query)
        if content is None:
            raise InputError(
                f"{self.address} has no {key}. Has the archive moved? See ", Option("mirror"), "."
            )
        return content

    def keys(self, prefix: str) -> list[str]:
        """The first thousand keys under a prefix, by S3's ListObjectsV2."""
        query = urllib.parse.urlencode({"list-type": 2, "prefix": prefix})
        try:
            listing = ElementTree.fromstring(self.require("", f"?{query}"))
        except ElementTree.ParseError:
            raise InputError(f"{self.address} does not list its keys as S3 does.") from None
        return [key.text or "" for key in listing.iterfind("{*}Contents/{*}Key")]


def counted[Item](items: Sequence[Item], title: str, progress: Progress) -> Iterator[Item]:
    """Reports the share that is done, and draws a progress bar if there is a terminal."""
    for done, item in enumerate(tqdm(items, title, delay=1, disable=None), start=1):
        yield item
        progress(done / len(items))


def in_parallel(
    job: Callable[[Any], Any], items: Sequence[Any], title: str, progress: Progress
) -> list[Any]:
    """A failure cancels the jobs that have not begun."""
    pool = ThreadPoolExecutor(THREADS)
    try:
        futures = [pool.submit(job, item) for item in items]
        return [future.result() for future in counted(futures, title, progress)]
    finally:
        pool.shutdown(cancel_futures=True)
