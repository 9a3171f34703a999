import gzip
import io
import re
import socket
import ssl
import struct
import tarfile
import threading
import time
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from scipy.sparse import csr_matrix

from reproduce.datasets import archives, download
from reproduce.datasets.catalogue import CATALOGUE, Mirror
from reproduce.datasets.loading import fetch_dataset, load_dataset
from reproduce.errors import ReproduceError, UsageError
from reproduce.io.dataset import Dataset

# A small fixture replaces the phoneme data set, with its own digest.
PHONEME = {"ex1.dat": b"2\n# a comment\n1 2.5 #\n3 -4 A\n", "ex2.dat": b"2\n5 6 #\n"}
EXPECTED = Dataset.from_labels(
    np.array([[1, 2.5], [3, -4]]), ["#", "A"], np.array([[5.0, 6]]), ["#"]
)
TAR = "/lvq_pak-3.1.tar"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        response = self.server.routes.get(self.path, 404)
        if isinstance(response, list):
            response = response.pop(0)
        if isinstance(response, int):
            self.send_error(response)
        elif isinstance(response, bytes):
            self.send_body(response, len(response))
        else:
            response(self)

    def send_body(self, body, length=None):
        self.send_response(200)
        if length is not None:
            self.send_header("Content-Length", str(length))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def wait_for_shutdown(handler):
    handler.server.finished.wait(10)


def send_truncated(handler):
    handler.send_body(b"2\n", length=1000)


def make_empty_response(status, headers):
    def send_response(handler):
        handler.send_response(status)
        for name, value in {"Content-Length": 0, **headers}.items():
            handler.send_header(name, str(value))
        handler.end_headers()

    return send_response


def send_truncated_and_wait(handler):
    send_truncated(handler)
    wait_for_shutdown(handler)


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.routes, httpd.requests, httpd.finished = {}, [], threading.Event()
        httpd.url = f"http://127.0.0.1:{httpd.server_port}"
        httpd.handle_error = lambda *_: None
        threading.Thread(target=httpd.serve_forever, args=(0.005,), daemon=True).start()
        yield httpd
        httpd.finished.set()
        httpd.shutdown()


@pytest.fixture(autouse=True)
def loopback_catalogue(server, monkeypatch):
    """Mirror i of every data set is /i on the loopback server, so no test can leave the machine."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name, entry in CATALOGUE.items():
        mirrors = [Mirror(f"{server.url}/{i}", m.files) for i, m in enumerate(entry.mirrors)]
        monkeypatch.setitem(CATALOGUE, name, replace(entry, mirrors=tuple(mirrors)))
    set_digest("phoneme", EXPECTED)


@pytest.fixture(autouse=True)
def sleep_calls(monkeypatch):
    """The arguments of `time.sleep`, which is patched out."""
    delays = []
    monkeypatch.setattr(time, "sleep", delays.append)
    return delays


@pytest.fixture
def secure_url(server, tmp_path):
    """Enable TLS on the server, which first aborts `server.handshakes_to_drop` handshakes."""
    authority = pytest.importorskip("trustme").CA()
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)

    def accept_over_tls():
        connection, address = server.socket.accept()
        if server.handshakes_to_drop:
            server.handshakes_to_drop -= 1
            with connection:
                connection.recv(1 << 16)
            raise ConnectionAbortedError
        return context.wrap_socket(connection, server_side=True), address

    server.handshakes_to_drop, server.get_request = 0, accept_over_tls
    server.routes[TAR] = make_tar(PHONEME)
    return server.url.replace("http", "https")


@pytest.fixture
def data_dir(tmp_path):
    return tmp_path / "data"


def set_digest(name, dataset):
    CATALOGUE[name] = replace(CATALOGUE[name], digest=dataset.digest)


def make_tar(files, directory="lvq_pak-3.1/", mode="w"):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode=mode) as tar:
        for name, body in files.items():
            member = tarfile.TarInfo(directory + name)
            member.size = len(body)
            tar.addfile(member, io.BytesIO(body))
    return content.getvalue()


def make_zip(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, body in files.items():
            archive.writestr(name, body)
    return content.getvalue()


def write_files(directory, files):
    for name, body in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(body)
    return str(directory)


def list_files(data_dir):
    return [path.name for path in data_dir.glob("*")]


def get_fetch_error(data_dir, source):
    with pytest.raises(ReproduceError) as error:
        fetch_dataset("phoneme", data_dir, source)
    assert not list_files(data_dir)
    assert "\n" not in str(error.value)
    return str(error.value)


@pytest.mark.parametrize("files", [PHONEME, {TAR[1:]: make_tar(PHONEME)}], ids=["loose", "tar"])
@pytest.mark.parametrize("over_http", [False, True])
def test_source_may_be_plain_files_or_an_archive(files, over_http, server, tmp_path, data_dir):
    server.routes = {f"/{name}": body for name, body in files.items()}
    fetch_dataset(
        "phoneme", data_dir, server.url + "/" if over_http else write_files(tmp_path, files)
    )
    assert list_files(data_dir) == ["phoneme.npz"]
    assert load_dataset("phoneme", data_dir).X_train.tolist() == [[1, 2.5], [3, -4]]


@pytest.mark.parametrize("name", ["letter", "landsat"])
def test_uci_zip(name, server, data_dir):
    data = load_dataset(name, data_dir)

    def format_rows(X, y):
        for row, code in zip(X.astype(int).astype(str).tolist(), y, strict=True):
            label = data.classes[code]
            yield ",".join([label, *row]) if name == "letter" else " ".join([*row, label])

    train, test = map(
        "\n".join, (format_rows(data.X_train, data.y_train), format_rows(data.X_test, data.y_test))
    )
    entry = CATALOGUE[name]
    bodies = [f"{train}\n{test}\n"] if name == "letter" else [train, test]
    files = {"Index": "notes", **dict(zip(entry.file_patterns, bodies, strict=True))}
    server.routes[f"/0/{entry.mirrors[0].files[0]}"] = make_zip(files)
    fetch_dataset(name, data_dir)
    assert list_files(data_dir) == [f"{name}.npz"]
    assert load_dataset(name, data_dir).digest == data.digest


@pytest.mark.parametrize("compress", [gzip.compress, bytes], ids=["gzip", "unzipped on the way"])
def test_mnist_idx_files(compress, server, data_dir):
    pixels = np.arange(2 * 784).astype(np.uint8).reshape(2, 784)
    set_digest("mnist", Dataset.from_labels(pixels, ["7", "0"], pixels, ["7", "0"]))
    images = struct.pack(">4i", 2051, 2, 28, 28) + pixels.tobytes()
    labels = struct.pack(">2i2B", 2049, 2, 7, 0)
    for part in "train", "t10k":
        server.routes[f"/0/{part}-images-idx3-ubyte.gz"] = compress(images)
        server.routes[f"/0/{part}-labels-idx1-ubyte.gz"] = compress(labels)
    assert np.array_equal(load_dataset("mnist", data_dir).X_test, pixels)


@pytest.mark.parametrize("source", ["first host", "author", "unpacked", "20newsbydate.tar.gz"])
def test_two_of_twenty_newsgroups_in_a_fixed_order(source, server, tmp_path, data_dir):
    pc, mac = "comp.sys.ibm.pc.hardware", "comp.sys.mac.hardware"
    posts = {
        f"20news-bydate-train/{mac}/3": b"From: Caf\xe9",
        f"20news-bydate-train/{pc}/2": b"disk",
        f"20news-bydate-train/{pc}/1": b"From: a disk DISK",
        f"20news-bydate-test/{mac}/4": b"caf\xe9 unheard",
        **{f"20news-bydate-train/other.group{i}/5": b"noise" for i in range(18)},
    }
    counts = csr_matrix([[0.0, 2, 1], [0, 1, 0], [1, 0, 1], [1, 0, 0]])
    set_digest("pcmac", Dataset.from_labels(counts[:3], [pc, pc, mac], counts[3:], [mac]))
    archive, directory = make_tar(posts, "./", "w:gz"), None
    if source == "first host":
        server.routes["/0/5975967"] = archive
    elif source == "author":
        server.routes = {"/0/5975967": 403, "/1/20news-bydate.tar.gz": archive}
    else:
        directory = write_files(tmp_path, posts if source == "unpacked" else {source: archive})
    fetch_dataset("pcmac", data_dir, directory)
    assert load_dataset("pcmac", data_dir).X_test.toarray().tolist() == [[1, 0, 0]]


def test_unexpected_archive_entries_are_never_written(server, tmp_path, data_dir):
    server.routes[TAR] = make_tar({**PHONEME, "README": b"x", "../../escaped": b"x"})
    fetch_dataset("phoneme", data_dir, server.url)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["data", "phoneme.npz"]


@pytest.mark.parametrize(
    ("response", "reason", "attempts"),
    [
        (403, "HTTP 403", 1),
        (404, "HTTP 404", 1),
        (502, "HTTP 502", 3),
        (make_empty_response(202, {}), "HTTP 202", 3),
        (wait_for_shutdown, "timed out", 3),
        (send_truncated_and_wait, "timed out", 3),
        (send_truncated, "truncated", 3),
        (b"\n<!DOCTYPE html><title>Sign in</title>", "a web page", 1),
        (b"", "none of the expected files", 1),
        (make_tar(PHONEME, mode="w:gz")[:-30], "damaged archive", 1),
        (make_zip(PHONEME)[:-30], "damaged archive", 1),
        (make_tar({"ex1.dat": PHONEME["ex1.dat"]}), "damaged or incomplete", 1),
        (make_tar({**PHONEME, "ex2.dat": b"2\n5 6 #\n7"}), "damaged or incomplete", 1),
        (make_tar({**PHONEME, "ex2.dat": b"2\n5 7 #\n"}), f"expected {EXPECTED.digest[:12]}", 1),
    ],
    ids=lambda value: "body" if isinstance(value, bytes) else None,
)
def test_failure_is_reported_and_the_next_mirror_is_tried(
    response, reason, attempts, server, data_dir, monkeypatch
):
    server.routes[f"/0{TAR}"] = response
    if response in (wait_for_shutdown, send_truncated_and_wait):
        monkeypatch.setattr(download, "TIMEOUT_SECONDS", 0.25)
    message = get_fetch_error(data_dir, None)
    assert reason in message.split(";")[0]
    assert "`reproduce fetch phoneme --from DIRECTORY`" in message
    assert server.requests.count(f"/0{TAR}") == attempts

    server.routes |= {f"/1/{name}": body for name, body in PHONEME.items()}
    assert load_dataset("phoneme", data_dir).digest == EXPECTED.digest


def test_transient_failures_are_retried_silently(server, data_dir, capfd):
    server.routes[TAR] = [502, send_truncated, make_tar(PHONEME)]
    fetch_dataset("phoneme", data_dir, server.url)
    assert server.requests == [TAR] * 3
    assert capfd.readouterr() == ("", "")


def test_closed_port(data_dir):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        assert "no connection" in get_fetch_error(
            data_dir, f"http://127.0.0.1:{reserved.getsockname()[1]}"
        )


def test_certificate_is_verified(secure_url, data_dir, tmp_path, monkeypatch):
    assert "certificate could not be verified" in get_fetch_error(data_dir, secure_url)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "authority.pem"))
    fetch_dataset("phoneme", data_dir, secure_url)
    assert list_files(data_dir) == ["phoneme.npz"]


def test_dropped_handshake_is_retried_and_is_not_a_certificate_error(
    secure_url, server, data_dir, tmp_path, monkeypatch
):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "authority.pem"))
    server.handshakes_to_drop = 100
    message = get_fetch_error(data_dir, secure_url)
    reasons = re.findall(rf"{re.escape(secure_url)}/\S+: ([^;.]+)", message)
    assert set(reasons) == {"the TLS connection was interrupted"}
    server.handshakes_to_drop = 2
    fetch_dataset("phoneme", data_dir, secure_url)
    assert server.requests == [TAR]


def test_secure_mirrors_come_first(secure_url, server, data_dir):
    first, second = CATALOGUE["phoneme"].mirrors
    mirrors = (first, replace(second, location=secure_url))
    CATALOGUE["phoneme"] = replace(CATALOGUE["phoneme"], mirrors=mirrors)
    message = get_fetch_error(data_dir, None)
    assert message.index(secure_url) < message.index(first.location)


@pytest.mark.parametrize(
    ("status", "retry_after", "expected_delay"), [(429, 7, 7), (503, 86_400, 60)]
)
def test_retry_after_is_honoured_up_to_a_minute(
    status, retry_after, expected_delay, server, data_dir, sleep_calls
):
    server.routes[TAR] = [
        make_empty_response(status, {"Retry-After": retry_after}),
        make_tar(PHONEME),
    ]
    fetch_dataset("phoneme", data_dir, server.url)
    assert sleep_calls == [expected_delay]


@pytest.mark.parametrize(
    "response",
    [
        lambda handler: handler.send_body(bytes(200_000)),
        gzip.compress(bytes(200_000)),
        make_zip({"ex1.dat": bytes(200_000)}),
        make_zip({"ex1.dat": bytes(60_000), "ex2.dat": bytes(60_000)}),
    ],
    ids=["body", "gzip", "member", "members together"],
)
def test_size_limit(response, server, data_dir, monkeypatch):
    monkeypatch.setattr(archives, "MAX_FILE_SIZE", 100_000)
    server.routes[TAR] = response
    assert "larger than the limit of 0.1 MB" in get_fetch_error(data_dir, server.url)


def test_progress_goes_to_standard_error(server, data_dir, monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    server.routes[TAR] = make_tar(PHONEME)
    fetch_dataset("phoneme", data_dir, server.url)
    printed = capsys.readouterr()
    assert TAR[1:] in printed.err
    assert not printed.out


def test_verified_copy_is_kept_and_a_corrupt_one_replaced(server, data_dir):
    server.routes[TAR] = make_tar(PHONEME)
    fetch_dataset("phoneme", data_dir, server.url)
    fetch_dataset("phoneme", data_dir, server.url)
    assert len(server.requests) == 1

    path = data_dir / "phoneme.npz"
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(ReproduceError, match=r"phoneme.npz is damaged.*`reproduce fetch phoneme`"):
        load_dataset("phoneme", data_dir)
    fetch_dataset("phoneme", data_dir, server.url)
    assert load_dataset("phoneme", data_dir).digest == EXPECTED.digest


def test_directory_without_the_files(tmp_path, data_dir):
    assert f"not in {tmp_path}" in get_fetch_error(data_dir, str(tmp_path))
    write_files(tmp_path, {"ex1.dat": PHONEME["ex1.dat"]})
    assert "ex2.dat: No such file" in get_fetch_error(data_dir, str(tmp_path))
    with pytest.raises(UsageError, match="a directory or an http"):
        fetch_dataset("phoneme", data_dir, str(tmp_path / "nowhere"))


def test_unwritable_data_directory(tmp_path):
    source = write_files(tmp_path, PHONEME)
    with pytest.raises(ReproduceError, match="cannot write"):
        fetch_dataset("phoneme", tmp_path / "ex1.dat" / "data", source)
