"""Certificate chains: the same result from both TLS libraries, and missing intermediates."""

import ssl
from datetime import UTC, datetime, timedelta
from functools import cache
from hashlib import sha1
from typing import NamedTuple

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    pkcs7,
)

from tests.http.helpers import send_request, send_requests
from tests.loopback import make_response, serve_in_sequence

HOST = "127.0.0.1"
NOW, DAY = datetime.now(UTC), timedelta(days=1)
generate_rsa_key = cache(lambda bits: rsa.generate_private_key(65537, bits))


class Issued(NamedTuple):
    der: bytes
    key: object
    name: x509.Name


def issue(name, issuer=None, *, key=None, is_expired=False, issuer_url=None):
    """A leaf if `name` has a dot, otherwise an authority. Self-signed without `issuer`."""
    key = key or ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    builder = x509.CertificateBuilder(
        issuer.name if issuer else subject,
        subject,
        key.public_key(),
        x509.random_serial_number(),
        NOW - 2 * DAY,
        NOW - DAY if is_expired else NOW + DAY,
    ).add_extension(x509.BasicConstraints(ca="." not in name, path_length=None), critical=True)
    if "." in name:
        builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), False)
    if issuer_url:
        method = x509.oid.AuthorityInformationAccessOID.CA_ISSUERS
        access = x509.AccessDescription(method, x509.UniformResourceIdentifier(issuer_url))
        builder = builder.add_extension(x509.AuthorityInformationAccess([access]), False)
    certificate = builder.sign(issuer.key if issuer else key, hashes.SHA256())
    return Issued(certificate.public_bytes(Encoding.DER), key, subject)


def resign_with_sha1(issued, issuer):
    """cryptography refuses to sign with SHA-1, so this computes the PKCS #1 signature itself."""
    rsa_prefix = bytes.fromhex("06092a864886f70d0101")
    der = issued.der.replace(rsa_prefix + b"\x0b", rsa_prefix + b"\x05")
    digest = sha1(x509.load_der_x509_certificate(der).tbs_certificate_bytes).digest()
    padded = b"\1" + (bytes.fromhex("003021300906052b0e03021a05000414") + digest).rjust(
        254, b"\xff"
    )
    numbers = issuer.key.private_numbers()
    signature = pow(int.from_bytes(padded), numbers.d, numbers.public_numbers.n)
    return issued._replace(der=der[:-256] + signature.to_bytes(256))


def encode_pem(*certificates):
    return "".join(ssl.DER_cert_to_PEM_cert(issued.der) for issued in certificates).encode()


@pytest.fixture
def serve_chain(http_server, names, tmp_path, monkeypatch):
    def start_server(roots, chain, *, is_openssl_only=False, host="a.test"):
        (tmp_path / "roots.pem").write_bytes(encode_pem(*roots))
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "roots.pem"))
        key = chain[0].key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        (tmp_path / "chain.pem").write_bytes(key + encode_pem(*chain))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_ciphers(
            ("ECDHE+SHA384:!AESGCM:!ARIA" if is_openssl_only else "HIGH") + ":@SECLEVEL=0"
        )
        context.maximum_version = ssl.TLSVersion.TLSv1_2
        context.load_cert_chain(tmp_path / "chain.pem")
        names[host] = HOST
        return f"https://{host}:{http_server.site(tls=context, host=HOST).port}/"

    return start_server


@cache
def build_chains():
    """By name: the roots, the chain that the server sends, and the expected error, if any."""
    root = issue("Root", key=generate_rsa_key(2048))
    intermediate = issue("Intermediate", root)
    leaf = issue("a.test", intermediate)
    weak_key = generate_rsa_key(1024)
    weak_root, weak_intermediate = issue("Weak", key=weak_key), issue("Weak", root, key=weak_key)
    expired_intermediate = issue("Intermediate", root, key=intermediate.key, is_expired=True)
    expired_root = issue("Root", key=root.key, is_expired=True)
    sha1_root, sha1_intermediate = (resign_with_sha1(each, root) for each in (root, intermediate))
    return {
        "valid": ([root], [leaf, intermediate], None),
        "P-384 leaf": (
            [root],
            [issue("a.test", root, key=ec.generate_private_key(ec.SECP384R1()))],
            None,
        ),
        "weak leaf": ([root], [issue("a.test", root, key=weak_key)], "too weak"),
        "weak intermediate": ([root], [issue("a.test", weak_root), weak_intermediate], "too weak"),
        "weak root": ([weak_root], [issue("a.test", weak_root)], "too weak"),
        "SHA-1 leaf": ([root], [resign_with_sha1(issue("a.test", root), root)], "too weak"),
        "SHA-1 intermediate": ([root], [leaf, sha1_intermediate], "too weak"),
        "SHA-1 root": ([sha1_root], [leaf, intermediate, sha1_root], None),
        "unused weak certificate": ([root], [leaf, intermediate, weak_root], None),
        "expired intermediate": ([root], [leaf, expired_intermediate], "expired"),
        "renewed intermediate": ([root], [leaf, expired_intermediate, intermediate], None),
        "expired root": ([expired_root], [leaf, intermediate], "expired"),
        "renewed root": ([expired_root, root], [leaf, intermediate], None),
        "trusted intermediate": ([intermediate], [leaf], None),
    }


@pytest.mark.parametrize("is_openssl_only", [False, True])
@pytest.mark.parametrize("name", build_chains())
def test_both_libraries_give_the_same_result(serve_chain, name, is_openssl_only):
    roots, chain, expected_error = build_chains()[name]
    result = send_request(serve_chain(roots, chain, is_openssl_only=is_openssl_only))
    assert expected_error in result.detail if expected_error else result.status == 200


@pytest.mark.parametrize("encoding", ["DER", "PEM", "PKCS7"])
def test_missing_intermediate_is_fetched_once(http_server, serve_chain, run, encoding):
    root = issue("Root")
    intermediate = issue("Intermediate", root)
    certificate = x509.load_der_x509_certificate(intermediate.der)
    bodies = {
        "DER": intermediate.der,
        "PEM": encode_pem(intermediate),
        "PKCS7": pkcs7.serialize_certificates([certificate], Encoding.DER),
    }
    repository = http_server.site(
        {"/a": make_response(status=301, location="/b")}, make_response(bodies[encoding])
    )
    leaf = issue("a.test", intermediate, issuer_url=repository.url("/a"))
    responses = send_requests([serve_chain([root], [leaf]) for _ in range(3)], run=run)
    assert [response.status for response in responses] == [200] * 3
    assert repository.paths == ["/a", "/b"]


@pytest.mark.parametrize(("depth", "expected_status"), [(3, 200), (4, None)])
def test_issuer_depth_is_limited(http_server, serve_chain, depth, expected_status):
    repository, root = http_server.site(), issue("Root")
    issuer = root
    for index in range(depth):
        issuer = issue(f"Intermediate {index}", issuer, issuer_url=repository.url(f"/{index - 1}"))
        repository.routes[f"/{index}"] = make_response(issuer.der)
    leaf = issue("a.test", issuer, issuer_url=repository.url(f"/{depth - 1}"))
    assert send_request(serve_chain([root], [leaf])).status == expected_status
    assert len(repository.log) == 3


@pytest.mark.parametrize("fault", ["self-signed", "unknown root", "expired", "not a CA", "host"])
def test_fetched_issuer_is_fully_verified(http_server, serve_chain, fault):
    root = issue("Root")
    issuer = issue(
        "b.test" if fault == "not a CA" else "Intermediate",
        {"self-signed": None, "unknown root": issue("Root")}.get(fault, root),
        is_expired=fault == "expired",
    )
    repository = http_server.site(default=make_response(issuer.der))
    leaf = issue("c.test" if fault == "host" else "a.test", issuer, issuer_url=repository.url())
    error = send_request(serve_chain([root], [leaf]))
    assert (error.error, error.is_transient, len(repository.log)) == ("tls", False, 1)


def test_unavailable_issuer_is_transient_and_not_cached(http_server, serve_chain):
    root = issue("Root")
    intermediate = issue("Intermediate", root)
    repository = http_server.site(
        default=serve_in_sequence(make_response(status=503), make_response(intermediate.der))
    )
    url = serve_chain([root], [issue("a.test", intermediate, issuer_url=repository.url())])
    error, response = send_requests([url, url])
    assert (error.error, error.is_transient, response.status) == ("tls", True, 200)


@pytest.mark.parametrize(("allow_private", "expected_status"), [(False, None), (True, 200)])
def test_issuer_url_obeys_address_rules(
    http_server, serve_chain, monkeypatch, allow_private, expected_status
):
    root, host = issue("Root"), "news.example.com"
    intermediate = issue("Intermediate", root)
    repository = http_server.site(default=make_response(intermediate.der))
    url = serve_chain([root], [issue(host, intermediate, issuer_url=repository.url())], host=host)
    monkeypatch.setattr("crawler.http.resolver.may_reach", lambda *_: True)  # As if it were public.
    assert send_request(url, allow_private=allow_private).status == expected_status
    assert len(repository.log) == allow_private
