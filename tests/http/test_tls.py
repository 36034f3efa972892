import asyncio
import gc
import hashlib
import random
import ssl
import struct
from datetime import UTC, datetime, timedelta
from socket import SO_LINGER, SOL_SOCKET

import pytest
import trustme
import utls
import wassima
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from crawler import UsageError
from crawler.http.tls import TlsContexts
from tests.http.helpers import (
    close_after,
    make_request,
    make_server_context,
    send_request,
    send_requests,
    start_raw_server,
)
from tests.loopback import get_headline, make_response
from tests.running import fetch_one

HOST = "127.0.0.1"
NOW = datetime.now(UTC)
DAY = timedelta(days=1)
OPENSSL_ONLY_CIPHER = "ECDHE-ECDSA-AES256-SHA384"


def make_self_signed(name, *extensions):
    """A certificate that signs itself and has only these extensions, and its key, as PEM."""
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, NOW - DAY, NOW + DAY)
    for extension in extensions:
        builder = builder.add_extension(extension, critical=True)
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    return (
        builder.sign(key, hashes.SHA256()).public_bytes(pem),
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain),
    )


def make_leaf(certificate, key):
    return trustme.LeafCert(key, certificate, [])


def strip_chain(certificate):
    return make_leaf(certificate.cert_chain_pems[0].bytes(), certificate.private_key_pem.bytes())


def test_ssl_cert_file_authority_is_trusted(http_server, authority):
    site = http_server.site(
        tls=make_server_context(authority.create_child_ca().issue_cert(HOST)), host=HOST
    )
    assert fetch_one(site.url("/a")).title == get_headline("/a")


INVALID_CERTIFICATES = {
    "IP address mismatch": lambda ca: ca.issue_cert("elsewhere.test"),
    "has expired": lambda ca: ca.issue_cert(HOST, not_after=NOW - DAY),
    "not yet valid": lambda ca: ca.issue_cert(HOST, not_before=NOW + DAY),
    "self-signed": lambda ca: make_leaf(*make_self_signed(HOST)),
    "no trusted root": lambda ca: trustme.CA().create_child_ca().issue_cert(HOST),
    "intermediate certificate is missing": lambda ca: strip_chain(
        ca.create_child_ca().issue_cert(HOST)
    ),
}


@pytest.mark.parametrize("ciphers", [None, OPENSSL_ONLY_CIPHER])
@pytest.mark.parametrize("fault", INVALID_CERTIFICATES)
def test_invalid_certificate_is_refused_unless_insecure(http_server, authority, fault, ciphers):
    site = http_server.site(
        tls=make_server_context(INVALID_CERTIFICATES[fault](authority), ciphers), host=HOST
    )
    error = send_request(site.url())
    assert (error.error, error.is_transient, site.log) == ("tls", False, [])
    assert fault in error.detail
    assert send_request(site.url(), insecure=True).status == 200


@pytest.mark.parametrize(
    ("issued_for", "is_accepted"),
    [("a.b.test", True), ("*.b.test", True), ("*.test", False), ("b.test", False), (HOST, False)],
)
def test_host_name_is_verified(http_server, authority, names, issued_for, is_accepted):
    names["a.b.test"] = HOST
    site = http_server.site(tls=make_server_context(authority.issue_cert(issued_for)), host=HOST)
    response = send_request(f"https://a.b.test:{site.port}/")
    assert response.status == 200 if is_accepted else "Hostname mismatch" in response.detail


@pytest.mark.parametrize(
    "ciphers",
    ["AES128-GCM-SHA256", "ECDHE-RSA-AES128-SHA", "AES128-SHA256", "ECDHE-RSA-AES256-SHA384"],
)
def test_legacy_ciphers_are_accepted_with_keep_alive(http_server, authority, ciphers):
    hellos = []
    context = make_server_context(authority.issue_cert(HOST, key_type=trustme.KeyType.RSA), ciphers)
    context.sni_callback = lambda *_: hellos.append(1)
    site = http_server.site(tls=context, host=HOST)
    assert [response.status for response in send_requests(site.urls(4))] == [200] * 4
    assert len(hellos) <= 2


@pytest.mark.parametrize("curve", ["prime256v1", "secp384r1", "secp521r1"])
def test_server_with_single_key_exchange_group_is_accepted(http_server, authority, curve):
    context = make_server_context(authority.issue_cert(HOST))
    context.set_ecdh_curve(curve)
    assert send_request(http_server.site(tls=context, host=HOST).url()).status == 200


def test_root_without_key_identifier_is_accepted(http_server, tmp_path, monkeypatch):
    certificate, key = make_self_signed(
        "Old root", x509.BasicConstraints(ca=True, path_length=None)
    )
    (tmp_path / "root.pem").write_bytes(certificate)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "root.pem"))
    root = x509.load_pem_x509_certificate(certificate)
    unsigned = strip_chain(trustme.CA().issue_cert(HOST))
    model = x509.load_pem_x509_certificate(unsigned.cert_chain_pems[0].bytes())
    signed = (
        x509.CertificateBuilder(
            root.subject, model.subject, model.public_key(), 2, NOW - DAY, NOW + DAY
        )
        .add_extension(
            model.extensions.get_extension_for_class(x509.SubjectAlternativeName).value, False
        )
        .sign(serialization.load_pem_private_key(key, None), hashes.SHA256())
    )
    issued = make_leaf(
        signed.public_bytes(serialization.Encoding.PEM), unsigned.private_key_pem.bytes()
    )
    urls = [
        http_server.site(tls=make_server_context(issued, item), host=HOST).url()
        for item in (None, OPENSSL_ONLY_CIPHER)
    ]
    assert [response.status for response in send_requests(urls)] == [200, 200]


def compute_subject_hash(pem):
    """The name under which OpenSSL looks for a certificate in a directory."""
    subject = x509.load_pem_x509_certificate(pem).subject
    folded = x509.Name([x509.NameAttribute(part.oid, part.value.lower()) for part in subject])
    content = b"".join(x509.Name([part]).public_bytes()[2:] for part in folded)
    return hashlib.sha1(content).digest()[3::-1].hex()


@pytest.mark.parametrize("has_user_root", [False, True])
@pytest.mark.parametrize("store", ["file", "directory", "platform"])
def test_system_roots_are_trusted(
    http_server, tmp_path, monkeypatch, authority, store, has_user_root
):
    system_authority = trustme.CA()
    pem = system_authority.cert_pem.bytes()
    root = tmp_path / f"{compute_subject_hash(pem)}.0"
    root.write_bytes(pem)
    paths = ssl.get_default_verify_paths()._replace(
        openssl_cafile=str(root if store == "file" else tmp_path / "missing"),
        openssl_capath=str(tmp_path if store == "directory" else tmp_path / "missing"),
    )
    platform_roots = [ssl.PEM_cert_to_DER_cert(pem.decode())] if store == "platform" else []
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: paths)
    monkeypatch.setattr(wassima, "root_der_certificates", lambda: platform_roots)
    if not has_user_root:
        monkeypatch.delenv("SSL_CERT_FILE")
    urls = [
        http_server.site(tls=make_server_context(issuer.issue_cert(HOST)), host=HOST).url()
        for issuer in (system_authority, authority)
    ]
    statuses = [response.status for response in send_requests(urls)]
    assert statuses == [200, 200 if has_user_root else None]


@pytest.mark.parametrize(
    ("variable", "file_name", "message"),
    [
        ("SSL_CERT_FILE", "missing.pem", "cannot read"),
        ("SSL_CERT_FILE", "text.pem", "no PEM certificate"),
        ("SSL_CERT_DIR", "missing", "not a directory"),
    ],
)
def test_unusable_root_path_is_a_usage_error(tmp_path, monkeypatch, variable, file_name, message):
    (tmp_path / "text.pem").write_text("not a certificate")
    monkeypatch.setenv(variable, str(tmp_path / file_name))
    with pytest.raises(UsageError, match=f"{variable}: .*{message}"):
        fetch_one(f"https://{HOST}:1/")


def test_plaintext_server_is_reported(http_server):
    async def respond_in_plaintext(reader, writer):
        await reader.read(1)
        writer.write(make_response(status=400))

    site = start_raw_server(http_server, respond_in_plaintext)
    error = send_request(site.url().replace("http:", "https:"))
    assert (error.error, error.detail) == (
        "tls",
        "handshake: the server does not speak TLS on this port",
    )


def test_close_notify_ends_close_delimited_body(http_server, authority, run):
    async def respond_with_close_notify(request):
        request.writer.write(make_response("<p>whole", content_length=None))
        request.writer.close()  # The socket stays open until the client sends close_notify too.

    for handler in (
        respond_with_close_notify,
        close_after(make_response("<p>whole", content_length=None)),
    ):
        site = http_server.site(
            default=handler, tls=make_server_context(authority.issue_cert(HOST)), host=HOST
        )
        for response in send_requests([make_request(site.url(), 2)] * 5, run=run):
            assert (response.status, response.body) == (200, b"<p>whole")


@pytest.mark.parametrize("with_reset", [False, True])
def test_missing_close_notify_is_not_tls_error(http_server, authority, run, with_reset):
    def abort_after(response):
        async def abort_connection(request):
            request.writer.write(response)
            await asyncio.sleep(0.05)
            linger = struct.pack("ii", with_reset, 0)
            request.writer.get_extra_info("socket").setsockopt(SOL_SOCKET, SO_LINGER, linger)
            request.writer.transport.abort()

        return abort_connection

    routes = {
        "/0": abort_after(b""),
        "/1": abort_after(make_response("<p>start", content_length=99)),
    }
    site = http_server.site(routes, tls=make_server_context(authority.issue_cert(HOST)), host=HOST)
    dropped, cut = send_requests(site.urls(2), run=run)
    assert (dropped.error, dropped.is_transient) == ("connect", True)
    assert (cut.body, cut.is_incomplete) == (b"<p>start", True)


def test_required_client_certificate_is_handshake_error(http_server, authority, run):
    context = make_server_context(authority.issue_cert(HOST))
    context.verify_mode = ssl.CERT_REQUIRED
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    error = send_request(http_server.site(tls=context, host=HOST).url(), run=run)
    assert (error.error, error.detail[:11]) == ("tls", "handshake: ")


def test_large_body_is_received_completely(http_server, authority, run):
    body = random.Random(0).randbytes(6_000_000)
    site = http_server.site(
        default=make_response(body), tls=make_server_context(authority.issue_cert(HOST)), host=HOST
    )
    responses = send_requests([make_request(site.url(), max_bytes=len(body))] * 2, run=run)
    assert [response.body == body for response in responses] == [True, True]


def test_client_does_not_impersonate_browser(http_server):
    outgoing = ssl.MemoryBIO()
    context = TlsContexts(insecure=True).boringssl
    with pytest.raises(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname="a.test").do_handshake()
    hello = utls.Fingerprint.from_capture(outgoing.read()).to_dict()
    assert context.fingerprint is None
    assert (hello["grease"], hello["ech"], hello["alps"]) == (False, "off", [])
    assert hello["alpn"] == ["http/1.1"]

    site = http_server.site()
    send_request(site.url())
    assert site.log[0].headers.keys() == {"host", "user-agent", "accept", "accept-encoding"}
    assert site.log[0].headers["user-agent"].startswith("title-crawler/")


def test_want_read_errors_form_no_reference_cycle(http_server, authority, run):
    site = http_server.site(tls=make_server_context(authority.issue_cert(HOST)), host=HOST)
    gc.collect()
    gc.disable()
    try:
        assert send_request(site.url(), run=run).status == 200
        assert not [item for item in gc.get_objects() if isinstance(item, ssl.SSLWantReadError)]
    finally:
        gc.enable()
