"""Trusted root certificates: the system's, plus those in SSL_CERT_FILE and SSL_CERT_DIR."""

import os
import re
import ssl
import sys
from binascii import a2b_base64
from contextlib import suppress
from pathlib import Path

lazy import wassima

from crawler.core.errors import UsageError

_PEM_CERTIFICATE = re.compile(rb"-----BEGIN (?:X509 )?CERTIFICATE-----([^-]+)")
_HASHED_FILE_NAMES = "[0-9a-f]" * 8 + ".[0-9]"  # As `openssl rehash` writes them.


def load_user_roots() -> list[bytes]:
    """Return DER certificates. Raises UsageError if a variable's path is unusable."""
    roots = []
    if path := os.environ.get("SSL_CERT_FILE"):
        try:
            roots += _read_pem_file(Path(path))
        except OSError as error:
            raise UsageError(f"SSL_CERT_FILE: cannot read {path}: {error.strerror}") from None
        except ValueError:
            raise UsageError(f"SSL_CERT_FILE: {path} has an invalid PEM certificate") from None
        if not roots:
            raise UsageError(f"SSL_CERT_FILE: {path} has no PEM certificate")
    for directory in filter(None, os.environ.get("SSL_CERT_DIR", "").split(os.pathsep)):
        if not Path(directory).is_dir():
            raise UsageError(f"SSL_CERT_DIR: {directory} is not a directory")
        roots += _read_hashed_directory(directory)
    return roots


def load_system_roots() -> list[bytes]:
    """Not utls's defaults, which trust every certificate found anywhere under /etc/ssl."""
    defaults = ssl.get_default_verify_paths()
    roots = _read_hashed_directory(defaults.openssl_capath)
    with suppress(OSError, ValueError):
        roots += _read_pem_file(Path(defaults.openssl_cafile))
    if sys.platform in ("win32", "darwin") or not roots:
        roots += wassima.root_der_certificates()  # The system's store, or else Mozilla's list.
    return roots


def _read_hashed_directory(directory: str) -> list[bytes]:
    roots = []
    for path in Path(directory).glob(_HASHED_FILE_NAMES):
        with suppress(OSError, ValueError):
            roots += _read_pem_file(path)
    return roots


def _read_pem_file(path: Path) -> list[bytes]:
    return [a2b_base64(text) for text in _PEM_CERTIFICATE.findall(path.read_bytes())]
