"""The published data sets, in torchvision's directory layout."""

import pickle
import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from ..errors import InputError, check_boolean
from .download import Downloader, RemoteFile
from .idx import read_idx
from .images import DIGITS, Array, Images, Part
from .resources import require_memory


class OfficialSource(Downloader, ABC):
    FILES: ClassVar[dict[Part, list[RemoteFile]]]
    CLASSES = DIGITS
    IS_PICKLED = False  # a pickle can run code, so only a verified one is opened

    @abstractmethod
    def parse_files(self, paths: list[Path]) -> tuple[Array, Array]:
        """The pixels and the labels of a part."""

    def read_classes(self, paths: list[Path]) -> tuple[str, ...]:
        return self.CLASSES

    def list_required_files(self, part: Part) -> list[RemoteFile]:
        return self.FILES[part]

    def files(self, root: Path, part: Part) -> list[Path]:
        return [root / file.path for file in self.list_required_files(part)]

    def read(self, root: Path, part: Part) -> Images:
        files, paths = self.list_required_files(part), self.files(root, part)
        unverified_paths = [
            str(root / file.path)
            for file in files
            if not self.ensure_file(root, file, always_verify=self.IS_PICKLED)
        ]
        with require_memory(2 * sum(path.stat().st_size for path in paths), f"reading {paths[0]}"):
            try:
                pixels, labels = self.parse_files(paths)
                if len(pixels) != len(labels):
                    raise ValueError(f"{len(pixels):,} images have {len(labels):,} labels")
            except MemoryError:
                raise
            except Exception as error:  # an unverified file can raise any exception
                names = ", ".join(unverified_paths) or paths[0]
                raise InputError(f"cannot read {names}: {error}") from error
        differences = ["files with other checksums"] if unverified_paths else []
        differences += [f"no {file.path}" for file in self.FILES[part] if file not in files]
        unofficial = ", ".join(differences) or None
        classes = self.read_classes(paths)
        return Images(pixels, labels.astype(np.int64), classes, unofficial, is_benchmark=True)


def _create_mnist_file(name: str, md5: str, archive_md5: str) -> RemoteFile:
    path = f"MNIST/raw/{name}-ubyte"
    return RemoteFile(path, md5, RemoteFile(f"{path}.gz", archive_md5))


class Mnist(OfficialSource):
    FILES: ClassVar = {
        "train": [
            _create_mnist_file(
                "train-images-idx3",
                "6bbc9ace898e44ae57da46a324031adb",
                "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            ),
            _create_mnist_file(
                "train-labels-idx1",
                "a25bea736e30d166cdddb491f175f624",
                "d53e105ee54ea40749a09fcbcd1e9432",
            ),
        ],
        "test": [
            _create_mnist_file(
                "t10k-images-idx3",
                "2646ac647ad5339dbf082846283269ea",
                "9fb629c4189551a2d022fa330f9573f3",
            ),
            _create_mnist_file(
                "t10k-labels-idx1",
                "27ae3e4e09519cfbb04c329615203637",
                "ec29112dd5afa0611ce80d1b7f02629c",
            ),
        ],
    }

    def parse_files(self, paths: list[Path]) -> tuple[Array, Array]:
        pixels, labels = map(read_idx, paths)
        return pixels[..., None], labels


class FashionMnist(Mnist):
    FILES: ClassVar = {
        "train": [
            RemoteFile(
                "FashionMNIST/raw/train-images-idx3-ubyte.gz", "8d4fb7e6c68d591d4c3dfef9ec88bf0d"
            ),
            RemoteFile(
                "FashionMNIST/raw/train-labels-idx1-ubyte.gz", "25c81989df183df01b3e8a0aad5dffbe"
            ),
        ],
        "test": [
            RemoteFile(
                "FashionMNIST/raw/t10k-images-idx3-ubyte.gz", "bef4ecab320f06d8554ea6380940ec79"
            ),
            RemoteFile(
                "FashionMNIST/raw/t10k-labels-idx1-ubyte.gz", "bb300cfdad3c16e7a12a480ee83cd310"
            ),
        ],
    }
    CLASSES = (
        "top", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "boot",
    )  # fmt: skip


def _unpickle_file(path: Path) -> Any:
    with warnings.catch_warnings(action="ignore"):  # NumPy deprecates CIFAR's dtype format
        return pickle.loads(path.read_bytes(), encoding="latin1")


def _parse_cifar_batches(paths: list[Path], label_key: str) -> tuple[Array, Array]:
    batches = list(map(_unpickle_file, paths))
    pixels = np.concatenate([batch["data"] for batch in batches]).reshape(-1, 3, 32, 32)
    return pixels.transpose(0, 2, 3, 1), np.concatenate([batch[label_key] for batch in batches])


def _create_cifar_file(name: str, md5: str) -> RemoteFile:
    archive = RemoteFile("cifar-10-python.tar.gz", "c58f30108f718f92721af3b95e74349a")
    return RemoteFile(f"cifar-10-batches-py/{name}", md5, archive)


class Cifar10(OfficialSource):
    FILES: ClassVar = {
        "train": [
            _create_cifar_file("data_batch_1", "c99cafc152244af753f735de768cd75f"),
            _create_cifar_file("data_batch_2", "d4bba439e000b95fd0a9bffe97cbabec"),
            _create_cifar_file("data_batch_3", "54ebc095f3ab1f0389bbae665268c751"),
            _create_cifar_file("data_batch_4", "634d18415352ddfa80567beed471001a"),
            _create_cifar_file("data_batch_5", "482c414d41f54cd18b22e5b47cb7c3cb"),
        ],
        "test": [_create_cifar_file("test_batch", "40351d587109b95175f43aff81a1287e")],
    }
    CLASSES = (
        "airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck",
    )  # fmt: skip
    IS_PICKLED = True

    def parse_files(self, paths: list[Path]) -> tuple[Array, Array]:
        return _parse_cifar_batches(paths, "labels")


def _create_cifar100_file(name: str, md5: str) -> RemoteFile:
    archive = RemoteFile("cifar-100-python.tar.gz", "eb9058c3a382ffc7106e4002c42a8d85")
    return RemoteFile(f"cifar-100-python/{name}", md5, archive)


class Cifar100(OfficialSource):
    """The 100 fine classes. A part is one batch, and the file that names the classes."""

    _META = _create_cifar100_file("meta", "7973b15100ade9c7d40fb424638fde48")
    FILES: ClassVar = {
        "train": [_create_cifar100_file("train", "16019d7e3df5f24257cddd939b257f8d"), _META],
        "test": [_create_cifar100_file("test", "f0ef6b0ae62326f3e7ffdfab6717acfc"), _META],
    }
    IS_PICKLED = True

    def parse_files(self, paths: list[Path]) -> tuple[Array, Array]:
        return _parse_cifar_batches(paths[:1], "fine_labels")

    def read_classes(self, paths: list[Path]) -> tuple[str, ...]:
        return tuple(_unpickle_file(paths[1])["fine_label_names"])


@dataclass
class Svhn(OfficialSource):
    extra: bool = True

    FILES: ClassVar = {
        "train": [
            RemoteFile("train_32x32.mat", "e26dedcc434d2e4c54c9b2d4a06d8373"),
            RemoteFile("extra_32x32.mat", "a93ce644f1a588dc4d68dda5feec44a7"),
        ],
        "test": [RemoteFile("test_32x32.mat", "eb5a983be6a315427106f1b164d9cef3")],
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        check_boolean("dataset.extra", self.extra)

    def list_required_files(self, part: Part) -> list[RemoteFile]:
        return self.FILES[part] if self.extra else self.FILES[part][:1]

    def parse_files(self, paths: list[Path]) -> tuple[Array, Array]:
        from scipy.io import loadmat

        files = [loadmat(path) for path in paths]
        pixels = np.concatenate([file["X"].transpose(3, 0, 1, 2) for file in files])
        labels = np.concatenate([file["y"].ravel() for file in files])
        return pixels, np.where(labels == 10, 0, labels)  # the digit 0 is stored as 10
