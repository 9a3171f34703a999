"""Rebuild the embedded Letter and Landsat from the R package mlbench.

apt-get install r-cran-mlbench && pip install rdata
python scripts/embed_mlbench.py [RDA_DIRECTORY]
"""

import sys
from pathlib import Path

import numpy as np
import rdata

from reproduce.datasets.catalogue import CATALOGUE
from reproduce.datasets.loading import EMBEDDED_DIR, get_dataset_path, save_dataset
from reproduce.io.dataset import Dataset

DEBIAN_DIRECTORY = "/usr/lib/R/site-library/mlbench/data"
# Maps mlbench's class names to UCI's class numbers.
LANDSAT_CLASSES = {
    "red soil": "1",
    "cotton crop": "2",
    "grey soil": "3",
    "damp grey soil": "4",
    "vegetation stubble": "5",
    "very damp grey soil": "7",
}


def embed_dataset(name: str, rda_path: Path, label: str, class_names: dict[str, str]) -> None:
    frame = rdata.read_rda(rda_path, default_encoding="ascii")[rda_path.stem]
    labels = [class_names.get(class_name, class_name) for class_name in frame.pop(label)]
    X = np.ascontiguousarray(frame, dtype=np.float64)
    n_train = CATALOGUE[name].n_train
    dataset = Dataset.from_labels(X[:n_train], labels[:n_train], X[n_train:], labels[n_train:])
    if dataset.digest != CATALOGUE[name].digest:
        sys.exit(f"{rda_path} differs from the published {name} data.")
    save_dataset(dataset, get_dataset_path(name, EMBEDDED_DIR), compress=True)


if __name__ == "__main__":
    directory = Path(sys.argv[1] if len(sys.argv) > 1 else DEBIAN_DIRECTORY)
    embed_dataset("letter", directory / "LetterRecognition.rda", "lettr", {})
    embed_dataset("landsat", directory / "Satellite.rda", "classes", LANDSAT_CLASSES)
