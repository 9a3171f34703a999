"""Metadata of the built-in data sets, available without loading them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Mirror:
    """A base URL or a directory, and the files under it that make up one data set."""

    location: str
    files: tuple[str, ...]


@dataclass(frozen=True)
class DatasetInfo:
    title: str
    credit: str
    # SHA-256 of the parsed values, so that it is independent of the mirror and archive format.
    digest: str
    n_features: int
    n_classes: int
    n_train: int
    n_test: int
    # Glob patterns for the files to parse, in a directory or an archive.
    file_patterns: tuple[str, ...]
    mirrors: tuple[Mirror, ...]
    # File names of the publisher's archive, where its URL does not show them.
    archive_names: tuple[str, ...] = ()


_UCI = "https://archive.ics.uci.edu"
_LETTER = ("letter-recognition.data",)
_LANDSAT = ("sat.trn", "sat.tst")
_PHONEME = ("ex1.dat", "ex2.dat")
_MNIST = tuple(
    f"{part}-{kind}-ubyte" for part in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")
)
_MNIST_GZIPPED = tuple(f"{name}.gz" for name in _MNIST)

CATALOGUE: dict[str, DatasetInfo] = {
    "letter": DatasetInfo(
        title="Letter",
        credit="Slate (1991), UCI Machine Learning Repository, doi:10.24432/C5ZP40. CC BY 4.0.",
        digest="5ba68ea39f16f1a3c212b87caccd06f04f20e57b0627d2abb1f456d829564dc2",
        n_features=16,
        n_classes=26,
        n_train=16_000,
        n_test=4_000,
        file_patterns=_LETTER,
        mirrors=(
            Mirror(f"{_UCI}/static/public/59", ("letter+recognition.zip",)),
            Mirror(f"{_UCI}/ml/machine-learning-databases/letter-recognition", _LETTER),
        ),
    ),
    "landsat": DatasetInfo(
        title="Landsat",
        credit=(
            "Srinivasan (1993), UCI Machine Learning Repository, doi:10.24432/C55887. CC BY 4.0."
        ),
        digest="66f0ebd8d645d7506e4624fc16b6f2754e0fea47f34ee0760755b4eddf3781c0",
        n_features=36,
        n_classes=6,
        n_train=4_435,
        n_test=2_000,
        file_patterns=_LANDSAT,
        mirrors=(
            Mirror(f"{_UCI}/static/public/146", ("statlog+landsat+satellite.zip",)),
            Mirror(f"{_UCI}/ml/machine-learning-databases/statlog/satimage", _LANDSAT),
        ),
    ),
    "phoneme": DatasetInfo(
        title="Phoneme",
        credit=(
            "LVQ Programming Team, Helsinki University of Technology (1991-1995). "
            "For scientific use; commercial use needs their permission."
        ),
        digest="55f8def5d0607c5ed513f735e4fe8a7f2c3b27b61e7dd191a8368823d61c2249",
        n_features=20,
        n_classes=20,
        n_train=1_962,
        n_test=1_962,
        file_patterns=_PHONEME,
        mirrors=(
            Mirror("http://www.cis.hut.fi/research/lvq_pak", ("lvq_pak-3.1.tar",)),
            Mirror(
                "https://raw.githubusercontent.com/hynde/som_lvq_pak/"
                "d35d4c1106b3c64581d88b09ff1d32df8e8389f4",
                _PHONEME,
            ),
        ),
    ),
    "mnist": DatasetInfo(
        title="MNIST",
        credit="LeCun and Cortes. CC BY-SA 3.0.",
        digest="c043878e77c2b18564a4082d2d15c23b8e8ed680d34ac06e08fddb331e3c3c6a",
        n_features=784,
        n_classes=10,
        n_train=60_000,
        n_test=10_000,
        file_patterns=_MNIST,
        mirrors=(
            Mirror("https://ossci-datasets.s3.amazonaws.com/mnist", _MNIST_GZIPPED),
            Mirror("https://storage.googleapis.com/cvdf-datasets/mnist", _MNIST_GZIPPED),
        ),
    ),
    "pcmac": DatasetInfo(
        title="PC/MAC",
        credit='20 Newsgroups: Lang, "Newsweeder", ICML 1995. No licence is known.',
        digest="90853d914a0ec471c718238a5455f4e6f08e441d94e6bba2c85a9f6a56e7d5e8",
        n_features=17_609,
        n_classes=2,
        n_train=1_168,
        n_test=777,
        file_patterns=tuple(
            f"20news-bydate-{part}/comp.sys.{group}.hardware/[0-9]*"
            for part in ("train", "test")
            for group in ("ibm.pc", "mac")
        ),
        mirrors=(
            Mirror("https://ndownloader.figshare.com/files", ("5975967",)),
            Mirror("http://qwone.com/~jason/20Newsgroups", ("20news-bydate.tar.gz",)),
        ),
        archive_names=("20news-bydate.tar.gz", "20newsbydate.tar.gz"),
    ),
}
