"""JSON over HTTP, with errors that hold no credentials."""

import base64
import json
import math
import re
import time
import weakref
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import httpx

from butfor._core.errors import InputError
from butfor._core.formats.services.retry import RetryPolicy, TransientError
from butfor._core.formats.services.service import Settings

MAX_ANSWER_BYTES = 256 * 2**20

_TRANSIENT_STATUSES = (408, 425, 429, 500, 502, 503, 504)
_LOOPBACK = ("all://localhost", "all://127.0.0.1", "all://[::1]")
_MLFLOW_ROWS = re.compile(
    r"Failed to (predict|enforce schema of) data '.*'\.\s*Error: |(?<=data )`.*?` ", re.DOTALL
)
_QUOTED_CHARACTERS = 400
_SHORTEST_SECRET = 4
_ADVICE = {
    401: "Set BUTFOR_SERVICE_HEADERS to send credentials.",
    403: "Check the credentials in BUTFOR_SERVICE_HEADERS.",
    413: "Lower BUTFOR_SERVICE_BATCH.",
}


class StatusError(InputError):
    """The service answered, and refused."""

    status: int
    body: str


class ServerError(TransientError):
    """Status 500, which a model also causes by failing on what it was sent."""


class Endpoint:
    def __init__(self, settings: Settings) -> None:
        self._settings, self.retry = settings, RetryPolicy(settings)
        self._parts = urlsplit(settings.address.strip())
        self.path = self._parts.path.rstrip("/")
        # Redirects are not followed: they would take the headers and the rows to another host.
        self._client = httpx.Client(
            headers={"Content-Type": "application/json", **settings.headers},
            timeout=settings.timeout,
            mounts=dict.fromkeys(_LOOPBACK),  # never through a proxy, which cannot reach these
        )
        weakref.finalize(self, self._client.close)

    def get(self, path: str) -> Any:
        return self.retry.call(lambda: self._request("GET", path, None))

    def post(self, document: object) -> Any:
        return self.retry.call(lambda: self.post_once(document))

    def post_once(self, document: object) -> Any:
        content = json.dumps(document, allow_nan=False).encode()
        return self._request("POST", self._parts.path, content)

    def _request(self, method: str, path: str, content: bytes | None) -> Any:
        self.retry.pace()
        # httpx's own errors may quote the URL or a header, so none is kept as a cause.
        url = self._parts._replace(path=path, fragment="").geturl()
        deadline, body = time.monotonic() + self._settings.timeout, bytearray()
        try:
            with self._client.stream(method, url, content=content) as response:
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > MAX_ANSWER_BYTES:
                        raise InputError(f"answered with over {MAX_ANSWER_BYTES // 2**20} MB.")
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("the answer trickles")
        except httpx.TimeoutException:
            raise TransientError(f"gave no answer in {self._settings.timeout:g} s.") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise TransientError(f"could not be reached: {self.quote(error)}.") from None
        if not response.is_success:
            raise self._refusal(response, body.decode(errors="replace"))
        try:
            return json.loads(body)
        except (ValueError, RecursionError):
            text = self.quote(body.decode(errors="replace"))
            raise InputError(f"did not answer in JSON, but with {text!r}.") from None

    def _refusal(self, response: httpx.Response, body: str) -> Exception:
        status = response.status_code
        advice = "Give the URL that it redirects to." if status // 100 == 3 else _ADVICE.get(status)
        cause = f"answered with status {status}{body.strip() and f': {self.quote(_cause(body))}'}."
        if status in _TRANSIENT_STATUSES:
            kind = ServerError if status == 500 else TransientError
            return kind(cause, _seconds(response.headers.get("Retry-After")))
        error = StatusError(f"{cause} {advice or ''}".rstrip())
        error.status, error.body = status, body
        return error

    def quote(self, said: object) -> str:
        """Shorten what the service said, without the credentials that it may echo."""
        text = self.hide(str(said))
        words = "".join(
            c if c.isprintable() else " " for c in text[: 8 * _QUOTED_CHARACTERS]
        ).split()
        return " ".join(words)[:_QUOTED_CHARACTERS].rstrip(".")

    def hide(self, text: str) -> str:
        for secret in sorted(self._secrets(), key=len, reverse=True):
            text = text.replace(secret, "***")
        return text

    def _secrets(self) -> set[str]:
        user, password = unquote(self._parts.username or ""), unquote(self._parts.password or "")
        basic = base64.b64encode(f"{user}:{password}".encode()).decode()
        values = [*self._settings.headers.values(), user, password, basic, self._parts.query]
        values += [part for value in values for part in re.split(r"[\s&;,=]", value)]
        forms = (str, unquote, lambda v: quote(v, safe=""), lambda v: json.dumps(v)[1:-1])
        return {form(value) for value in values for form in forms if len(value) >= _SHORTEST_SECRET}


def _cause(body: str) -> str:
    """Return why a service refused, without the rows that it may quote first."""
    try:
        said = json.loads(body)
        cause = next(said[key] for key in ("message", "error", "detail") if key in said)
        if isinstance(cause, list):  # FastAPI's faults, each with the whole input
            return "; ".join(f"{fault['loc']}: {fault['msg']}" for fault in cause)
        # MLflow ends its trace with the model's own error.
        raised = str(said.get("stack_trace", "")).strip().rpartition("\n")[2]
    except (ValueError, LookupError, TypeError, RecursionError, StopIteration):
        cause, raised = body, ""
    return _MLFLOW_ROWS.sub("", f"{raised} {cause}")


def _seconds(retry_after: str | None) -> float | None:
    """Read Retry-After, which is a count of seconds or a date."""
    try:
        seconds = float(retry_after or "")
    except ValueError:
        try:
            date = parsedate_to_datetime(retry_after or "")
        except ValueError:
            return None
        seconds = (date.replace(tzinfo=date.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
    return None if math.isnan(seconds) else max(0.0, seconds)
