"""A protocol: the values that say how a task is split, scored and calibrated.

The evaluator reads these values, and does not know which kind of experiment a task belongs to.
"""

from dataclasses import dataclass, replace
from typing import Annotated, Literal, Self

from msgspec import Meta, Struct

Count = Annotated[int, Meta(ge=1)]
# The test samples are the data's own test set, or every fold in turn, or one fold.
TestScheme = Literal["given", "every fold", "one fold"]


class CVSpec(Struct, frozen=True, kw_only=True):
    """An experiment file's `split`: how five folds serve to train, validate and test."""

    validation_rows: Count = 3000  # inner splits are added until about this many samples validate
    tuning_rows: Count = 15_000  # the most samples that an inner split trains on
    refit: bool = True  # whether the final model also trains on the validation samples
    repeats: Count = 1  # the number of fold assignments
    first: Count | None = None  # train on this many leading samples, and validate on the last
    cross_validate_up_to: int = 5000  # a larger table without a test set is tested on one fold


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """How a task is evaluated. The defaults are the papers' protocol, which selects no model."""

    test_scheme: TestScheme  # the outer splitter
    cv: CVSpec  # the inner splitter
    metric: str  # the scorer
    # Up to this many samples, each outer split validates on all of the remaining folds in turn.
    max_fully_nested: int = 0
    # Whether the inner splits calibrate the classifier. The search then minimizes the Brier score.
    calibrates: bool = False
    extends_grids: bool = False  # whether a search may continue past the ends of a default grid
    # Whether fits may take shortcuts that change only rounding: rotating wide data, and taking
    # every dimension of a nested reducer from one fit.
    shares_fits: bool = False
    # Whether a task stores its validation losses, its probabilities and every sample's scores.
    stores_diagnostics: bool = False

    def with_model_selection(self) -> Self:
        """Return the protocol for a task that is a candidate for the recommended model."""
        return replace(
            self,
            max_fully_nested=1000,
            calibrates=True,
            extends_grids=True,
            shares_fits=True,
            stores_diagnostics=True,
        )

    @property
    def has_test_set(self) -> bool:
        """Whether the test samples are apart from the data that the final model is fitted on."""
        return self.test_scheme == "given"

    @property
    def tests_every_fold(self) -> bool:
        return self.test_scheme == "every fold"

    @property
    def final_excluded_folds(self) -> tuple[int, ...]:
        """The folds that the final model is not fitted on."""
        refits = self.cv.refit and not self.cv.first
        return (0,) if self.has_test_set and not refits else ()
