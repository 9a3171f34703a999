"""The kinds of claim that an experiment file can make."""

from msgspec import Struct, field

_COMPARISON_KEYS: tuple[str, ...] = "reducer", "rivals", "classifiers", "dims"
# The keys that each kind of claim adds to those of all claims. Only `dims` is optional.
CLAIM_KEYS: dict[str, tuple[str, ...]] = dict.fromkeys(
    ["beats", "gains", "lead-fades", "majority"], _COMPARISON_KEYS
) | {
    "same-best": ("setting",),
    "directions": ("angles", "within"),
    "collapses": ("factor", "at_most"),
    "simplex": ("at_most",),
    "levels-off": ("factor", "within"),
    "trades-time": ("setting", "factor"),
    "improves": ("setting", "better", "worse"),
    "overfits": ("setting", "better", "worse"),
    "gradient-cost": ("exponents", "within"),
    "faster": ("reducer", "rivals", "factor"),
    "speeds-up": ("setting", "factor"),
}


class Claim(Struct, frozen=True, kw_only=True):
    """A statement of a paper, which papers/claims.py checks as its `kind` says."""

    kind: str
    text: str
    criterion: str  # may name the claim's other keys in braces
    datasets: tuple[str, ...] = ()  # by default, those of the study
    study: str | None = None  # None: the claim is about the tables
    may_hold_partly: bool = False  # whether holding on only some data sets counts as "partly"

    reducer: str = ""
    baselines: tuple[str, ...] = field(default=(), name="rivals")
    classifiers: tuple[str, ...] = ()
    dims: tuple[int, ...] | None = None  # None: the data set's
    setting: str = ""  # the "method.parameter" that the study varies
    better: object = None  # two values of `setting`
    worse: object = None
    angles: dict[str, tuple[float, ...]] = {}  # by reducer: one for each of its results, in order
    exponents: dict[str, float] = {}  # by reducer: of the sample count, in its gradient's cost
    within: float = 0
    factor: float = 1
    at_most: float = 0
