"""URLs as browsers read them (https://url.spec.whatwg.org/), and the id made from one.

A normalized URL keeps its original percent-encoding, so signed queries stay valid.
"""

import re
from base64 import b64encode
from functools import lru_cache
from hashlib import sha256
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

import ada_url

from crawler.core.addresses import is_local, is_loopback, parse_ip_address

MAX_URL_LENGTH = 32_768

_SCHEME = re.compile(r"([a-z][a-z0-9+.-]*):(?!\d+(?:[/?#]|$))", re.I)  # Not "host:8080".
_NORMALIZED = re.compile(r"(https?://)(?:([^/@]*)@)?((\[.*?\]|[^/:]+)[^/]*)([^#]*)(#.*)?")
_HOST_NAME = re.compile(r"\[.*\]|(?=.{1,254}$)(?:[a-z0-9_-]{1,63}(?:\.|$))+")
_UP_TO_PATH = re.compile(r"[^/]*/*[^/]*")
_ESCAPE = re.compile(r"%[0-9a-fA-F]{2}")

# Credentials as people mistype them: with full-width punctuation, or after a damaged scheme.
_AT, _COLON = "@＠﹫", ":：﹕;；"
_AT_SIGN = re.compile(f"[{_AT}]")
_HTTP_PREFIX = rf"h?t{{1,3}}ps?(?:[{_COLON}][/\\／]+|:|//)"
_SCHEME_PREFIX = re.compile(rf"[\s\"'<(]*(?:(?:{_HTTP_PREFIX})+|(?:s?ftps?:|wss?:)?//)?", re.I)
_SAME_URL = r"(?:(?!\shttps?://).)"
_PLAIN_URL = re.compile(rf"https?://[\w.-]+(?::\d{{1,4}}|:[1-5]\d{{4}})?(?:/[^{_AT}]*)?")
_PASSWORD_START = re.compile(f"[{_COLON}]|%3[Aa]")
_PASSWORD_WITHOUT_AT = re.compile(  # A port that is no number, where a host is missing or follows.
    r"(?!localhost:)(?:[^.:/[]*|[^:/[]*(?=:[^/]*\.)|[^:/[@]*@[^:/[]*):(?!\d*(?:[/?#\s]|$))"
)
_AUTHORITY = re.compile(r"[^/\\?#]*")
_SPLIT_PASSWORD = re.compile(  # The standard ends the authority inside the user name or password.
    rf"""(?: [^/\\?\#{_COLON}]* [{_COLON}] (?P<port>[^/\\?\#]*) (?=[/\\?\#])
           | [^/\\?\#:]* (?P<domain_separator>[/\\]) (?!mailto:) [^/?\#:\s]* [:：] )
    (?P<rest>.*) [{_AT}]
    (?P<host>[^\W\d][\w.-]* | \d[\w-]*(?:\.[\w-]+)+ | \[[\da-f:.]+]) (?P<end>[:/?\#]|$)""",
    re.I | re.S | re.X,
)
_CREDENTIALS_IN_PROSE = re.compile(  # Not a host and port. Ends at the "@" before a host.
    rf"""(?! (?:localhost|\[\S*\]|[\w-]+\.[\w.-]+|[\w-]+(?=:[3-9]\d{{3}})) :\d+ (?:[/\s]|$) )
    [^\s{_COLON}]* [:：] (?: {_SAME_URL}*? [{_AT}] (?=[\w-]+\.\w) | {_SAME_URL}* [{_AT}] )""",
    re.S | re.X,
)
_SPACED_CREDENTIALS = re.compile(  # Two words, of which the second is no email address or URL.
    rf"(?P<user>[^\s/:]*)(?::(?P<port>\d+)\S*|:)?\s[^\s/]+[{_AT}]"
    r"(?=[\w-]+(?:\.[\w-]+)*+(?P<path>(?::\d+)?/)?)"
)
_NESTED_PASSWORD = re.compile(r"://[^/:\s]*:[^/&\s]*@")
_QUERY_PARAMETER = re.compile(r"\?[\w-]+=")


class InvalidUrl(ValueError):
    pass


class Url(NamedTuple):
    href: str  # What is requested: no credentials and no fragment.
    host: str
    credentials: str | None
    fragment: str
    is_schemeless: bool = False  # Listed without a scheme.

    @property
    def id(self) -> str:
        """Indexes key their documents by this, so the algorithm (docs/output.md) is fixed."""
        text = self.href + self.fragment if self.fragment[:2] in ("#/", "#!") else self.href
        if "%" in text:
            text = _ESCAPE.sub(lambda escape: escape[0].upper(), text)
        return compute_digest(text)


def compute_digest(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()


def parse_input_url(text: str) -> Url:
    """Parse a URL from a list. A schemeless one gets http."""
    has_scheme = text.startswith(("http://", "https://")) or _SCHEME.match(text)
    url = _parse_url(text) if has_scheme else _parse_schemeless(text)
    if _AT_SIGN.search(text) and _has_misplaced_password(_split_scheme(text)[1], url):
        raise InvalidUrl(
            "a user name or password seems to contain /, ?, # or \\: write them as %2F, %3F, %23 "
            "and %5C (or, if there is no password, write @ as %40)"
        )
    return url


def _split_scheme(text: str) -> tuple[str, str]:
    prefix = _SCHEME_PREFIX.findall(text[:200])[0]
    return prefix, text[len(prefix) :]


def _has_misplaced_password(text: str, url: Url) -> bool:
    """The standard reads "ann:123#pw@example.com" as the host ann, a port and a fragment."""
    if url.host in ("http", "https") or _NESTED_PASSWORD.search(text[:4096]):
        return True
    is_literal_address = bool(parse_ip_address(url.host)) and (url.host in text or "[" in url.host)
    if is_literal_address or is_loopback(url.host) or not (match := _SPLIT_PASSWORD.match(text)):
        return False
    # A user name, or the end of a password after its "@", seldom has a public suffix.
    is_email_user = "@" in text.partition(":")[0] and not match["domain_separator"]
    is_public = not (is_email_user or parse_ip_address(url.host) or is_local(url.host))
    if match["domain_separator"]:  # As in "OFFICE\ann:pw@example.com".
        return match["domain_separator"] == "\\" or not is_public
    rest, port = match["rest"], match["port"]
    is_real_host = bool(parse_ip_address(match["host"])) or not is_local(match["host"].lower())
    is_plausible_host = is_real_host or not match["host"][0].isdigit()  # Not "/logo@2x.png".
    is_plausible_authority = (
        "." in url.host and not parse_ip_address(url.host) if "@" in port else _is_common_port(port)
    )
    if not (is_plausible_authority or is_public):
        return is_real_host or (is_plausible_host and (rest != "/" or "." in match["host"]))
    if rest == "/" or _QUERY_PARAMETER.search(rest):  # "/@ann", or "/find?to=ann@example.com".
        return False
    if is_public:
        return is_real_host and (rest[0] == "#" or not is_plausible_authority)
    if rest[0] == "/" and "/" in rest[1:]:  # As in "/people/ann@example.com".
        return is_real_host and bool(match["end"]) and rest[-1] != "/"
    return is_plausible_host


def _is_common_port(port: str) -> bool:
    return port in ("80", "443") or (port.isdecimal() and int(port[-5:]) >= 3000)


def _parse_schemeless(text: str) -> Url:
    address = text.removeprefix("//")
    authority = address.partition("/")[0].lower()
    if authority == "localhost" or any(separator in authority for separator in ".。:"):
        url = _parse_url("http://" + address)
        # The standard would read "3.14" as an IP address, and "a@b.org" as credentials.
        is_number = url.host.replace(".", "").isdigit() and not address.startswith(url.host)
        if not is_number and url.credentials is None:
            return url._replace(is_schemeless=True)
    raise InvalidUrl("not a URL or a domain name" if text else "the entry has no URL")


def resolve_url(base: str, reference: str) -> Url:
    return _parse_url(reference, base)


def _parse_url(text: str, base: str | None = None) -> Url:
    if len(text) > MAX_URL_LENGTH:
        raise InvalidUrl(f"longer than {MAX_URL_LENGTH:,} characters")
    try:
        href = ada_url.join_url(base, text) if base else ada_url.normalize_url(text)
    except ValueError:
        raise InvalidUrl("not a valid URL") from None
    parts = _NORMALIZED.match(href)
    if parts is None:
        raise InvalidUrl("only http and https URLs are fetched")
    scheme, credentials, authority, host, path, fragment = parts.groups()
    if not _is_host_name(host):
        raise InvalidUrl("not a valid host name")
    return Url(scheme + authority + path, host.rstrip("."), credentials, fragment or "")


@lru_cache(maxsize=256)
def _is_host_name(host: str) -> bool:
    return _HOST_NAME.fullmatch(host) is not None


def get_origin(href: str) -> str:
    return href[: href.index("/", len("https://"))]


def can_forward_credentials(href: str, other: str) -> bool:
    """A listed password follows a redirect only within its origin, or up to https."""
    origin = get_origin(href)
    return get_origin(other) in (origin, origin.replace("http:", "https:", 1))


def format_basic_auth(credentials: str) -> str:
    """The Authorization header for a URL's `user` or `user:password`."""
    user, _, password = credentials.partition(":")
    return "Basic " + b64encode(unquote_to_bytes(f"{user}:{password}")).decode()


def get_host(text: str) -> str:
    """The host of a listed URL, or "" if it has none."""
    start = _UP_TO_PATH.match(text)
    return _parse_host(start[0][:1000]) if start else ""


@lru_cache(maxsize=4096)
def _parse_host(start: str) -> str:
    try:
        return parse_input_url(start).host
    except InvalidUrl:
        return ""


def redact_password(text: str) -> str:
    """Remove the password from a listed URL, or all that may be one if the URL is invalid."""
    if _PLAIN_URL.fullmatch(text):
        return text
    prefix, rest = _split_scheme(text[:MAX_URL_LENGTH])
    try:
        url = parse_input_url(text)
    except InvalidUrl:
        if _AT_SIGN.search(text, MAX_URL_LENGTH):
            rest += "@"
        if rest.startswith("mailto:"):
            return text
        if redacted := _remove_password(rest):
            return prefix + redacted
        match = _PASSWORD_WITHOUT_AT.match(rest) if "/" in prefix else None
        return prefix + match[0] + "***" if match else text
    if url.credentials is None:
        return text
    authority = _AUTHORITY.findall(rest)[0]
    if "@" not in authority:  # The parser ignores tabs and line breaks, even inside "://".
        return url.href + url.fragment
    return prefix + (_remove_password(authority) or authority) + rest[len(authority) :]


def find_credentials_end(text: str) -> int:
    """Return the length of the scheme and credentials that `text` starts with, or 0."""
    prefix, rest = _split_scheme(text)
    if not (match := _CREDENTIALS_IN_PROSE.match(rest) or _match_spaced_credentials(rest)):
        return 0
    url = f"{prefix}{match[0]}example.com/"
    return 0 if redact_password(url) == url else len(prefix) + match.end()


def _match_spaced_credentials(text: str) -> re.Match[str] | None:
    """Tells "bo.lee:123 pw@example.com" from a host and a port before an email address."""
    if not (match := _SPACED_CREDENTIALS.match(text)) or match["path"]:
        return match
    user, port = match["user"].lower(), match["port"]
    is_host = parse_ip_address(user) or is_loopback(user) or not is_local(user)
    return None if is_host or not port or _is_common_port(port) else match


def _remove_password(text: str) -> str | None:
    """Cut from the first colon to the last at sign."""
    start = _PASSWORD_START.search(text)
    end = max(map(text.rfind, _AT))
    if start and end < start.start():
        end = text.rfind("%40")
    return text[: start.start()] + text[end:] if start and start.start() < end else None
