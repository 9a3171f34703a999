"""The kinds of claim that an experiment file can make."""

from msgspec import Struct, field

_COMPARISON_KEYS: tuple[str, ...] = "reducer", "rivals", "classifiers", "dims"
# The keys that each kind of claim adds to those of all claims. Most of them are required.
CLAIM_KEYS: dict[str, tuple[str, ...]] = dict.fromkeys(
    ["beats", "lead-fades", "majority"], _COMPARISON_KEYS
) | {
    "gains": (*_COMPARISON_KEYS, "within"),
    "same-best": ("setting",),
    "directions": ("angles", "within"),
    "collapses": ("factor", "at_most"),
    "simplex": ("at_most",),
    "levels-off": ("factor", "within"),
    "trades-time": ("setting", "factor"),
    "improves": ("setting", "better", "worse", "sign_test"),
    "overfits": ("setting", "better", "worse"),
    "gradient-cost": ("exponents", "within"),
    "faster": ("reducer", "rivals", "factor"),
    "speeds-up": ("setting", "factor"),
}


def list_required_keys(kind: str) -> set[str]:
    """Return the keys of CLAIM_KEYS that a claim of this `kind` must give."""
    optional = {"dims", "within"} if kind == "gains" else {"dims", "sign_test"}
    return set(CLAIM_KEYS[kind]) - optional


class Claim(Struct, frozen=True, kw_only=True):
    """A statement from a paper. Its `kind` selects the check in papers/claims.py."""

    kind: str
    text: str
    criterion: str  # It may refer to the claim's other keys in braces, as in {factor}.
    datasets: tuple[str, ...] = ()  # The default is every data set of the study or experiment.
    study: str | None = None  # None means that the claim is about the main tables.
    # If True, a claim that holds on only some data sets has the status "partly".
    may_hold_partly: bool = False

    reducer: str = ""
    baselines: tuple[str, ...] = field(default=(), name="rivals")
    classifiers: tuple[str, ...] = ()
    dims: tuple[int, ...] | None = None  # None means the data set's dimensions.
    setting: str = ""  # This is the "method.parameter" that the study varies.
    better: object = None  # `better` and `worse` are two values of `setting`.
    worse: object = None
    # For each reducer, the expected angle in degrees of each of its results, in order.
    angles: dict[str, tuple[float, ...]] = {}
    # For each reducer, the exponent of the sample count in the cost of its gradient.
    exponents: dict[str, float] = {}
    within: float = 0
    factor: float = 1
    at_most: float = 0
    sign_test: bool = False

    @property
    def uses_sign_test(self) -> bool:
        """Whether the claim is about most of its comparisons, and not about each of them."""
        return self.sign_test or self.kind == "majority"
