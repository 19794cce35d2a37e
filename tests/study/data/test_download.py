"""Downloads, against a server on this machine that fails in the ways that real ones do."""

import hashlib
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from io import BytesIO

import pandas as pd
import pytest

from annealtree.study import datasets
from annealtree.study.data import catalogue, download
from annealtree.study.data.catalogue import DatasetUnavailable, Entry

BODY = b"x,label\n1,a\n2.5,b\n3,a\n4,b\n"
TABLE = pd.DataFrame({"x": [1, 2.5, 3, 4], "label": ["a", "b", "a", "b"]})

# A reply is a status, the bytes sent and the length promised.
GOOD = (200, BODY, len(BODY))
BUSY = (503, b"", 0)
BROKEN_OFF = (200, BODY[:12], len(BODY))
SHORT = (200, BODY[:12], 12)
CHANGED = (200, BODY.replace(b"4", b"5"), len(BODY))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        replies = self.server.replies
        status, body, length = replies[min(self.server.hits, len(replies) - 1)]
        self.server.hits += 1
        self.send_response(status)
        self.send_header("Content-Length", str(length))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def server(cache, monkeypatch):
    monkeypatch.delenv(download.OFFLINE)
    monkeypatch.delenv(download.MIRROR, raising=False)
    monkeypatch.setenv(download.CACHE, str(cache))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("pooch.core.time.sleep", lambda seconds: None)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.replies, server.hits = [GOOD], 0
        thread = threading.Thread(target=server.serve_forever, args=(0.005,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


@pytest.fixture(params=["bytes", "values"])
def entry(request, server):
    pin = {"sha256": hashlib.sha256(BODY).hexdigest()}
    if request.param == "values":
        pin = {"values_sha256": download.values_digest(TABLE)}
    url = f"http://127.0.0.1:{server.server_port}/toy.csv"
    return Entry("toy", "toy", "", "", 4, 1, url=url, file="sets/toy.csv", target="label", **pin)


def files(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def assert_is_the_table(table):
    pd.testing.assert_frame_equal(table.sort_values("x", ignore_index=True), TABLE)


def test_a_download_is_cached_and_then_serves_offline(server, entry, monkeypatch):
    first = download.fetch(entry)
    assert_is_the_table(first)
    monkeypatch.setenv(download.OFFLINE, "1")
    pd.testing.assert_frame_equal(download.fetch(entry), first)
    assert server.hits == 1


def test_failures_are_retried(server, entry):
    server.replies = [BUSY, BROKEN_OFF, GOOD]
    assert_is_the_table(download.fetch(entry))
    assert server.hits == 3


@pytest.mark.parametrize("reply", [BUSY, BROKEN_OFF, (404, b"", 0)])
def test_a_lasting_failure_says_where_to_put_the_file(server, entry, cache, reply):
    server.replies = [reply]
    with pytest.raises(DatasetUnavailable, match=r"could not be downloaded.*sets/toy\.csv.*MIRROR"):
        download.fetch(entry)
    assert server.hits == 1 + download.RETRIES
    assert files(cache) == []


@pytest.mark.parametrize("reply", [SHORT, CHANGED, (200, b"", 0), (200, b"\xff\xfe<html>", 8)])
def test_a_short_or_changed_file_is_refused_and_not_cached(server, entry, cache, reply):
    server.replies = [reply]
    with pytest.raises(DatasetUnavailable, match="Get an intact copy"):
        download.fetch(entry)
    assert files(cache) == []


@pytest.mark.parametrize("damage", [b"", BODY[:12]])
def test_a_damaged_cache_is_replaced(server, entry, cache, damage):
    download.fetch(entry)
    (cached,) = files(cache)
    cached.write_bytes(damage)
    assert_is_the_table(download.fetch(entry))
    assert server.hits == 2


def test_offline_asks_no_server(server, entry, monkeypatch):
    monkeypatch.setenv(download.OFFLINE, "1")
    with pytest.raises(DatasetUnavailable, match="ANNEALTREE_OFFLINE is set"):
        download.fetch(entry)
    assert server.hits == 0


def test_the_mirror_comes_first_and_is_checked(server, entry, tmp_path, monkeypatch):
    copy = tmp_path / "my mirror" / entry.file
    copy.parent.mkdir(parents=True)
    monkeypatch.setenv(download.MIRROR, str(tmp_path / "my mirror"))
    copy.write_bytes(BODY)
    assert_is_the_table(download.fetch(entry))
    copy.write_bytes(CHANGED[1])
    with pytest.raises(DatasetUnavailable, match="checksum"):
        download.fetch(entry)
    assert server.hits == 0
    copy.unlink()
    assert_is_the_table(download.fetch(entry))


def test_a_misspelt_mirror_is_an_error(server, entry, tmp_path, monkeypatch):
    monkeypatch.setenv(download.MIRROR, str(tmp_path / "nowhere"))
    with pytest.raises(NotADirectoryError, match="ANNEALTREE_DATA_MIRROR"):
        download.fetch(entry)


@pytest.mark.parametrize("entry", ["values"], indirect=True)
def test_unread_columns_are_not_cached_and_row_order_does_not_matter(server, entry, cache):
    body = b"name,x,label\nsecret,4.0,b\nsecret,3,a\nsecret,1,a\nsecret,2.5,b\n"
    server.replies = [(200, body, len(body)), GOOD]
    table = download.fetch(replace(entry, read={"usecols": ["x", "label"]}))
    (cached,) = files(cache)
    assert b"secret" not in cached.read_bytes()
    cached.unlink()
    pd.testing.assert_frame_equal(download.fetch(entry), table)


@pytest.mark.parametrize("entry", ["values"], indirect=True)
def test_libsvm_gives_the_values_of_its_csv_copy(server, entry):
    body = b"-1 1:167 2:178\n+1 2:31\n"
    server.replies = [(200, body, len(body))]
    copy = pd.read_csv(BytesIO(b"x1,x2,label\n0,31,1\n167,178,-1\n"))
    table = download.fetch(replace(entry, libsvm=True, values_sha256=download.values_digest(copy)))
    assert sorted(table.to_numpy().tolist()) == [[0, 31, 1], [167, 178, -1]]


def test_what_cannot_be_had_is_skipped_and_the_rest_go_on(server, entry, monkeypatch):
    server.replies = [BUSY] * (1 + download.RETRIES) + [GOOD]
    known = {
        "down": replace(entry, name="down"),
        "login": replace(entry, name="login", url="", by_hand="Sign in first"),
        "toy": entry,
        "resized": replace(entry, name="resized", n=5),
    }
    monkeypatch.setattr(catalogue, "entries", lambda section: known)
    loaded, skipped = datasets.load_available("classification")
    assert list(loaded) == ["toy"]
    assert "Try again later" in skipped["down"]
    assert "Sign in first" in skipped["login"]
    assert "came to 4 rows" in skipped["resized"]
