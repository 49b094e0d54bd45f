"""Calls to the coordinator, and the cause and fix of each way in which they fail."""

import socket
import ssl
from collections.abc import Iterator
from datetime import UTC, datetime

import httpx

from burnfed.shared.enrolment import Credentials, Membership, Verdict, is_this_machine
from burnfed.shared.errors import BurnfedError
from burnfed.shared.protocol.wire import MAX_BODY_BYTES, POLL_S, VERSION

_TIMEOUT = httpx.Timeout(POLL_S + 10, connect=8)

# Flower refuses a signature that is dated further from the coordinator's time.
_MAX_AHEAD_S, _MAX_BEHIND_S = 5, 300

# OpenSSL's verification codes.
_NOT_YET_VALID, _EXPIRED, _WRONG_NAME, _WRONG_ADDRESS = 9, 10, 62, 64

_OTHER_ADDRESS = "If the address is wrong, join with --coordinator HOST:PORT."


class Unreachable(BurnfedError):
    """The coordinator gave no usable answer."""


def dial(membership: Membership) -> httpx.Client:
    """It trusts only the coordinator's authority, follows no redirect, and honours HTTPS_PROXY."""
    trust = ssl.create_default_context(cadata=membership.authority)
    try:
        return httpx.Client(verify=trust, timeout=_TIMEOUT, event_hooks={"response": [_refuse_oversized]})
    except (ValueError, ImportError, httpx.InvalidURL) as error:
        raise Unreachable(
            "The proxy setting cannot be used. Set HTTPS_PROXY=http://HOST:PORT, and unset ALL_PROXY."
        ) from error


def ask(membership: Membership, path: str, credentials: Credentials) -> Verdict:
    try:
        with dial(membership) as client:
            response = client.post(f"https://{membership.address}{path}", json=credentials.model_dump())
        return Verdict.model_validate_json(response.raise_for_status().content)
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        raise Unreachable(explain(error, membership.address)) from error


def clock_fault(verdict: Verdict) -> str | None:
    ahead_s = (datetime.now(UTC) - verdict.time).total_seconds()
    if -_MAX_BEHIND_S < ahead_s < _MAX_AHEAD_S:
        return None
    return (
        f"This machine's clock is {abs(ahead_s):,.0f} seconds {'ahead of' if ahead_s > 0 else 'behind'} the "
        "coordinator's, so its calls are refused. Turn on network time on both machines."
    )


def version_fault(verdict: Verdict) -> str | None:
    if verdict.version == VERSION:
        return None
    return (
        f"The coordinator runs burnfed {verdict.version}, and this site {VERSION}, so it will be left out "
        f"of studies. Install burnfed {verdict.version}."
    )


def explain(error: Exception, address: str) -> str:
    host = address.rpartition(":")[0]
    for cause in _causes(error):
        match cause:
            case httpx.ProxyError() if str(cause).startswith("407"):
                return "The proxy wants a login. Set HTTPS_PROXY=http://USER:PASSWORD@HOST:PORT."
            case httpx.ProxyError():
                return f"The proxy would not connect to {address} ({cause}). Ask IT to allow that address."
            case socket.gaierror() | httpx.InvalidURL():
                return (
                    f"The name lookup failed for {host}, or for the proxy if HTTPS_PROXY is set. Check DNS. "
                    f"If this network reaches the internet by proxy, set HTTPS_PROXY. {_OTHER_ADDRESS}"
                )
            case ssl.SSLCertVerificationError():
                return _certificate_fault(cause.verify_code, host)
            case ConnectionRefusedError() if is_this_machine(host):
                return (
                    f"The port is closed: nothing answers at {address}, which is this very machine. Start "
                    "the coordinator. If it runs elsewhere, it must be started with its public name as "
                    f"--host. {_OTHER_ADDRESS}"
                )
            case ConnectionRefusedError() | httpx.ConnectTimeout():
                return (
                    f"The port is closed: nothing answers at {address}, or at the proxy if one is set. "
                    "Check that the coordinator is running, and that the firewall allows TCP to that port."
                )
            case httpx.HTTPStatusError():
                return f"{address} answered with HTTP {cause.response.status_code}. Tell the coordinator."
    return (
        f"The connection to {address} failed ({type(error).__name__}). If this lasts, check that the "
        "coordinator is running, and ask IT whether a firewall cuts the connection."
    )


def _certificate_fault(code: int, host: str) -> str:
    if code in (_WRONG_NAME, _WRONG_ADDRESS):
        return (
            f"The coordinator's certificate does not have the name {host}. "
            f"Ask the coordinator to run `burnfed server renew DIR --host {host.strip('[]')}`. "
            f"{_OTHER_ADDRESS}"
        )
    if code in (_EXPIRED, _NOT_YET_VALID):
        return (
            f"The coordinator's certificate {'has expired' if code == _EXPIRED else 'is not yet valid'} by "
            f"this machine's clock ({datetime.now(UTC):%Y-%m-%d}). If that date is right, ask the "
            "coordinator to run `burnfed server renew DIR`."
        )
    return (
        f"The certificate shown for {host} is not this coordinator's. Most likely a firewall does TLS "
        f"inspection: ask IT to exempt {host}. If the coordinator was set up anew, ask for a new invitation."
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _refuse_oversized(response: httpx.Response) -> None:
    """Called before the body is read. A compressed body could grow without limit."""
    length = response.headers.get("content-length")
    if length is None or int(length) > MAX_BODY_BYTES or "content-encoding" in response.headers:
        raise httpx.RemoteProtocolError("The answer is too large, or does not state its size.")
