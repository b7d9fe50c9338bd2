"""Downloading the official files from a loopback server, and parsing them."""

import gzip
import hashlib
import io
import os
import pickle
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import tenacity
from sample_data import create_config, encode_idx, prepare_config
from scipy.io import savemat
from torchvision import datasets

from sd_repro.experiments.data import cache, download, official
from sd_repro.experiments.data.download import RemoteFile
from sd_repro.experiments.errors import InputError

DIGIT_PIXELS = np.random.default_rng(0).integers(0, 256, (20, 100, 100), dtype=np.uint8)
DIGIT_LABELS = np.arange(20, dtype=np.uint8) % 10
IMAGES_ARCHIVE = "train-images-idx3-ubyte.gz"


def compute_md5(content):
    return hashlib.md5(content).hexdigest()


class MirrorHandler(BaseHTTPRequestHandler):
    """Serves /<behaviors>/<file>. The n-th request for a path gets the n-th or last behavior."""

    def do_GET(self):
        _, behaviors, name = self.path.split("/")
        attempt = sum(path == self.path for path, _ in self.server.requests)
        behavior = behaviors.split("-")[: attempt + 1][-1]
        offset = int(self.headers["Range"].removeprefix("bytes=").removesuffix("-"))
        self.server.requests.append((self.path, offset))
        content = self.server.files[name][0 if behavior == "norange" else offset :]
        if behavior.isdigit() or not content:
            return self.send_error(int(behavior) if content else 416)
        self.send_response(200 if behavior == "norange" else 206)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if behavior == "stall":
            self.server.stop_event.wait(60)
        elif behavior == "drop":
            self.wfile.write(content[: len(content) * 97 // 100])
        else:
            self.wfile.write(content[::-1] if behavior == "corrupt" else content)

    def log_message(self, *arguments):
        """Suppress the access log."""


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "BACKOFF", tenacity.wait_none())
    with ThreadingHTTPServer(("127.0.0.1", 0), MirrorHandler) as server:
        server.files, server.requests, server.stop_event = {}, [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.stop_event.set()
        server.shutdown()


@pytest.fixture
def prepare_mnist(server, monkeypatch):
    """A function that prepares a tiny MNIST from mirrors with the given behaviors."""
    files = {"train": [], "test": []}
    for part, stem in (("train", "train"), ("test", "t10k")):
        for name, array in (("images-idx3", DIGIT_PIXELS), ("labels-idx1", DIGIT_LABELS)):
            content = encode_idx(array)
            archive = server.files[f"{stem}-{name}-ubyte.gz"] = gzip.compress(content)
            checksums = compute_md5(content), compute_md5(archive)
            files[part].append(official._create_mnist_file(f"{stem}-{name}", *checksums))
    monkeypatch.setattr(official.Mnist, "FILES", files)

    def prepare_from_mirrors(*behaviors, **arguments):
        mirrors = [f"{server.url}/{behavior}" for behavior in behaviors]
        return prepare_config(create_config("official.Mnist", mirrors=mirrors, **arguments), "val")

    return prepare_from_mirrors


def list_offsets(server):
    """The first byte of each request for the training images."""
    return [offset for path, offset in server.requests if path.endswith(IMAGES_ARCHIVE)]


@pytest.mark.parametrize(
    "mirrors",
    [
        ["404", "drop", "corrupt", "ok"],
        ["503-429-ok"],
        ["corrupt-ok"],
        ["drop-norange"],
        ["stall-ok"],
    ],
    ids=str,
)
def test_download_recovers_from_failures(prepare_mnist, server, mirrors):
    info = prepare_mnist(*mirrors, timeout=0.5).info
    assert (info.train_size, info.eval_size, info.unofficial) == (10, 10, None)
    assert not any("t10k" in path for path, _ in server.requests)  # split=val
    assert not list(Path("data").rglob("*.partial"))
    images = official.Mnist([]).read(Path("data"), "train")
    assert np.array_equal(images.pixels[..., 0], DIGIT_PIXELS)
    assert np.array_equal(images.labels, DIGIT_LABELS)


def test_dropped_download_resumes_within_a_run_and_in_the_next(prepare_mnist, server):
    with pytest.raises(InputError, match="cannot download"):
        prepare_mnist("drop", retries=0)
    prepare_mnist("503-ok")
    first_offset, *later_offsets = list_offsets(server)
    assert first_offset == 0 and len(later_offsets) == 2
    assert min(later_offsets) > len(server.files[IMAGES_ARCHIVE]) / 2


@pytest.mark.parametrize("suffix", [b"", b"excess"])
def test_partial_file_of_full_length_is_verified(prepare_mnist, server, suffix):
    Path("data/MNIST/raw").mkdir(parents=True)
    Path(f"data/MNIST/raw/{IMAGES_ARCHIVE}.partial").write_bytes(
        server.files[IMAGES_ARCHIVE] + suffix
    )
    assert prepare_mnist("ok").info.unofficial is None
    assert list_offsets(server)[1:] == ([0] if suffix else [])


def test_failed_download_names_the_path_and_retries_only_transient_errors(prepare_mnist, server):
    with pytest.raises(InputError, match=r"(?s)404 Client Error.*503 Server Error") as error:
        prepare_mnist("404", "503", retries=2)
    assert f"put it at {Path('data/MNIST/raw', IMAGES_ARCHIVE).resolve()}" in str(error.value)
    assert [path.split("/")[1] for path, _ in server.requests] == ["404", "503", "503", "503"]


@pytest.mark.parametrize("suffixes", [["ubyte"], ["ubyte", "ubyte.gz"]])
def test_truncated_files_are_repaired_or_named(prepare_mnist, suffixes):
    expected = prepare_mnist("ok").info
    for suffix in suffixes:
        os.truncate(f"data/MNIST/raw/train-images-idx3-{suffix}", 100)
    if "ubyte.gz" in suffixes:
        with pytest.raises(InputError, match="train-images-idx3-ubyte does not match"):
            prepare_mnist("403")
        with pytest.raises(InputError, match=r"cannot read .*train-images-idx3-ubyte"):
            prepare_mnist(verify=False)
    assert prepare_mnist("ok").info == expected
    assert len(list(Path("data").rglob("*.damaged-*"))) == len(suffixes)


def test_concurrent_jobs_download_and_preprocess_once(prepare_mnist, server, monkeypatch):
    calls, preprocess = [], cache.preprocess
    monkeypatch.setattr(cache, "preprocess", lambda *a: calls.append(a) or preprocess(*a))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(prepare_mnist, ["ok"] * 4))
    assert results == results[:1] * 4
    assert (len(server.requests), len(calls)) == (2, 1)


def serve_pickles(server, values_by_path):
    """Serve one archive of pickles, and return its members."""
    contents, buffer = {k: pickle.dumps(v) for k, v in values_by_path.items()}, io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for path, content in contents.items():
            member = tarfile.TarInfo(path)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    server.files["c.tar.gz"] = buffer.getvalue()
    archive = RemoteFile("c.tar.gz", compute_md5(buffer.getvalue()))
    return [RemoteFile(path, compute_md5(content), archive) for path, content in contents.items()]


def test_cifar100_equals_what_torchvision_reads(server, monkeypatch):
    random = np.random.default_rng(0)
    values = {
        f"cifar-100-python/{part}": {
            "data": random.integers(0, 256, (100, 3072), dtype=np.uint8),
            "fine_labels": random.permutation(100).tolist(),
            "coarse_labels": random.integers(0, 20, 100).tolist(),
        }
        for part in ("train", "test")
    }
    values["cifar-100-python/meta"] = {"fine_label_names": [f"class_{i}" for i in range(100)]}
    train, test, meta = serve_pickles(server, values)
    monkeypatch.setattr(official.Cifar100, "FILES", {"train": [train, meta], "test": [test, meta]})
    monkeypatch.setattr(datasets.cifar, "check_integrity", lambda *arguments: True)
    for part in ("train", "test"):
        images = official.Cifar100([f"{server.url}/ok"]).read(Path("data"), part)
        expected = datasets.CIFAR100("data", train=part == "train")
        assert np.array_equal(images.pixels, expected.data)
        assert (images.labels.tolist(), list(images.classes)) == (
            expected.targets,
            expected.classes,
        )
    assert len(server.requests) == 1


def test_cifar_is_extracted_with_the_correct_axis_order(server, monkeypatch):
    rows = np.random.default_rng(0).integers(0, 256, (4, 3072), dtype=np.uint8)
    [file] = serve_pickles(server, {"batches/one": {"data": rows, "labels": [3, 1, 4, 1]}})
    monkeypatch.setattr(official.Cifar10, "FILES", {"train": [file]})
    images = official.Cifar10([f"{server.url}/ok"]).read(Path("data"), "train")
    assert images.labels.tolist() == [3, 1, 4, 1]
    assert images.pixels[2, 5, 7, 1] == rows[2, 1024 + 5 * 32 + 7]


def test_fashion_mnist_is_read_from_its_archives():
    Path("FashionMNIST/raw").mkdir(parents=True)
    for file, array in zip(
        official.FashionMnist.FILES["test"], (DIGIT_PIXELS, DIGIT_LABELS), strict=True
    ):
        Path(file.path).write_bytes(gzip.compress(encode_idx(array)))
    images = official.FashionMnist([], verify=False).read(Path(), "test")
    assert np.array_equal(images.pixels[..., 0], DIGIT_PIXELS) and np.array_equal(
        images.labels, DIGIT_LABELS
    )


def test_unverified_pickle_is_never_opened():
    Path("cifar-10-batches-py").mkdir()
    Path("cifar-10-batches-py/data_batch_1").write_bytes(b"cos\nmkdir\n(S'opened'\ntR.")
    with pytest.raises(InputError, match="checksum"):
        official.Cifar10([], verify=False).read(Path(), "train")
    assert not Path("opened").exists()


def test_partial_svhn_is_read_and_marked_unofficial():
    pixels = np.random.default_rng(0).integers(0, 256, (32, 32, 3, 10), dtype=np.uint8)
    for part in ("train", "test"):
        savemat(f"{part}_32x32.mat", {"X": pixels, "y": np.arange(1, 11)[:, None]})
    images = official.Svhn([], verify=False, extra=False).read(Path(), "train")
    assert images.labels.tolist() == [1, 2, 3, 4, 5, 6, 7, 8, 9, 0]
    assert np.array_equal(images.pixels[4], pixels[..., 4])
    assert images.unofficial == "files with other checksums, no extra_32x32.mat"
    with pytest.raises(InputError, match=r"dataset\.verify=false"):
        official.Svhn([], extra=False).read(Path(), "train")


def test_checksums_equal_those_of_torchvision():
    def list_checksums(source):
        files = [file for part in source.FILES.values() for file in part]
        return {Path(f.path).name: f.md5 for file in files for f in (file, file.archive) if f}

    svhn = datasets.SVHN.split_list.values()
    assert dict(datasets.MNIST.resources).items() <= list_checksums(official.Mnist).items()
    assert dict(datasets.FashionMNIST.resources) == list_checksums(official.FashionMnist)
    assert {name: checksum for _, name, checksum in svhn} == list_checksums(official.Svhn)
    for cifar, source, meta in (
        (datasets.CIFAR10, official.Cifar10, {}),
        (datasets.CIFAR100, official.Cifar100, {"meta": datasets.CIFAR100.meta["md5"]}),
    ):
        batches = dict(cifar.train_list + cifar.test_list)
        assert batches | meta | {cifar.filename: cifar.tgz_md5} == list_checksums(source)
