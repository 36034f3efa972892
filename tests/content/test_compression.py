import gzip
import random
import tracemalloc
import zlib

import brotli
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawler.content.compression import DecompressionError, decompress_body, zstd

MAX_BYTES = 1_000_000
PAGE = b"<!DOCTYPE html><title>Tides</title>" + b"".join(b"<p>%d</p>" % n**3 for n in range(20_000))
RANDOM_BYTES = random.Random(1).randbytes(3000)
COMPRESSORS = {
    "gzip": lambda data: gzip.compress(data, 1),
    "deflate": lambda data: zlib.compress(data, 1),
    "br": lambda data: brotli.compress(data, quality=2),
    "zstd": zstd.compress,
    "identity": lambda data: data,
}
CODINGS = ["gzip", "deflate", "br", "zstd"]


@given(
    st.binary(min_size=1, max_size=40),
    st.integers(1, 3000),
    st.lists(st.sampled_from(list(COMPRESSORS)), max_size=4),
    st.integers(1, 50_000),
)
def test_stacked_codings_are_decoded_up_to_max_bytes(piece, times, codings, max_bytes):
    plain = compressed = b"<p>" + piece * times
    for coding in codings:
        compressed = COMPRESSORS[coding](compressed)
    assert decompress_body(compressed, ", ".join(codings).upper(), max_bytes) == (
        plain[:max_bytes],
        len(plain) > max_bytes,
    )


@pytest.mark.parametrize(
    "label", [*CODINGS, "utf8", "gbk", "binary", "none", "identity, gzip", ","]
)
@pytest.mark.parametrize(
    "plain",
    [
        PAGE,
        b"\n\n<title>Tides</title>",
        b"User-agent: *\nDisallow: /",
        "<title>潮汐</title>".encode("utf-16"),
        b"%PDF-1.7\n" + RANDOM_BYTES,
    ],
    ids=lambda plain: repr(plain[:6]),
)
def test_uncompressed_body_is_unchanged_under_any_coding(label, plain):
    assert decompress_body(plain, label, MAX_BYTES) == (plain, False)


@pytest.mark.parametrize(
    ("compressed", "label"),
    [
        (gzip.compress(PAGE, 1), "deflate"),
        (gzip.compress(PAGE, 1), "utf-8"),
        (gzip.compress(PAGE, 1), "gzip, gzip"),
        (gzip.compress(PAGE, 1) + b"\r\n<!-- 0.02 s -->", "x-gzip"),
        (gzip.compress(PAGE[:9]) + gzip.compress(PAGE[9:], 1), "gzip"),
        (zstd.compress(PAGE[:9]) + zstd.compress(PAGE[9:]), "zstd"),
        (zlib.compress(PAGE, 1), "gzip"),
        (zlib.compress(PAGE, 1)[2:-4], "deflate"),
    ],
    ids=range(8),
)
def test_signature_overrides_content_encoding(compressed, label):
    assert decompress_body(compressed, label, MAX_BYTES) == (PAGE, False)


@pytest.mark.parametrize("coding", CODINGS)
def test_incomplete_stream_yields_prefix(coding):
    compressed = COMPRESSORS[coding](PAGE)
    data, is_truncated = decompress_body(compressed[: len(compressed) * 3 // 4], coding, MAX_BYTES)
    assert is_truncated
    assert len(data) > len(PAGE) // 2
    assert PAGE.startswith(data)


@pytest.mark.parametrize("coding", CODINGS)
def test_decompression_bomb_memory_is_bounded(coding):
    bomb = COMPRESSORS[coding](bytes(40 * MAX_BYTES))
    tracemalloc.start()
    data, is_truncated = decompress_body(bomb, coding, MAX_BYTES)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(data), is_truncated) == (MAX_BYTES, True)
    assert peak < 6 * MAX_BYTES


def test_member_count_is_limited():
    body = gzip.compress(b"a") + gzip.compress(b"") * 20_000 + gzip.compress(b"b")
    assert decompress_body(body, "gzip", MAX_BYTES) == (b"a", True)


@pytest.mark.parametrize(
    ("body", "label", "words"),
    [
        (RANDOM_BYTES, "compress", "unknown content encoding 'compress'"),
        (RANDOM_BYTES, "gzip", "labelled gzip"),
        (b"\x1f\x8b\x08\0" + RANDOM_BYTES, "gzip", "corrupt"),
        (b"\x28\xb5\x2f\xfd\xff" + RANDOM_BYTES, "zstd", "corrupt"),
        (b"\x8b\x02\x80" * 50, "br", "corrupt"),
        (PAGE, "gzip," * 6, "more than 5"),
    ],
    ids=range(6),
)
def test_decompression_error_names_the_cause(body, label, words):
    with pytest.raises(DecompressionError, match=words):
        decompress_body(body, label, MAX_BYTES)
