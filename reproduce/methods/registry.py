"""The built-in methods. Other modules know a method only by its Method entry here."""

from collections.abc import Mapping

from reproduce.config.schema import NO_REDUCER, CustomEstimator, Experiment
from reproduce.model_selection.method import DataShape, Estimator, Method
from reproduce.reducers.ist.size import check_coefficient_count, count_monomials, is_wide

_BASELINES = "reproduce.methods.baselines"
_LINEAR = "reproduce.reducers.linear"

PREPARE = "prepare"  # the first step on users' files
SVM = "svm"  # If classifiers tuned different reducers, `transform` applies this one's.
BOOSTING = "boosting"  # the baseline that shows whether a table suits trees
SPARSE_IST, MAX_FEATURES = "sparse-ist", "sparse-ist.max_features"  # a signature, and its size
_IST_PAPER = 'A. Tuerk, "Implicit softmax transforms for dimensionality reduction", ICASSP 2008.'
_SVM_PAPER = 'C. Cortes and V. Vapnik, "Support-vector networks", Machine Learning 20, 1995.'


def _check_polynomial_size(params: Mapping[str, object], n_classes: int) -> None:
    dim, degree = params.get("n_components"), params.get("degree")
    if isinstance(dim, int) and isinstance(degree, int) and degree > 0:
        check_coefficient_count(dim, degree, n_classes)


def _is_degree_too_high(params: Mapping[str, object], shape: DataShape) -> bool:
    is_nonlinear = params.get("degree", 1) not in (1, "auto")
    return _has_too_many_coefficients(params, shape) or (
        is_nonlinear and is_wide(shape.n_samples, shape.n_features)
    )


def _has_too_many_coefficients(params: Mapping[str, object], shape: DataShape) -> bool:
    """Whether IST's polynomials would have more coefficients than there are samples."""
    dim, degree = params.get("n_components"), params.get("degree")
    if not (isinstance(dim, int) and isinstance(degree, int) and degree > 1):
        return False
    return (shape.n_classes - 1) * count_monomials(dim, degree) > shape.n_samples


def _is_selection_unsuitable(params: Mapping[str, object], shape: DataShape) -> bool:
    dim, count = params.get("n_components"), params.get("max_features")
    is_too_small = isinstance(dim, int) and isinstance(count, int) and count < dim
    return is_too_small or _is_degree_too_high(params, shape)


def _is_always_nested(params: Mapping[str, object], shape: DataShape) -> bool:
    return True


def _is_ist_nested(params: Mapping[str, object], shape: DataShape) -> bool:
    """Return whether IST with `params` gives the leading components of a fit of more dimensions.

    That holds for a linear IST, which uses K − 1 directions and chooses the others by variance.
    """
    dim, degree = params.get("n_components"), params.get("degree")
    is_linear = degree == 1 or (degree == "auto" and is_wide(shape.n_samples, shape.n_features))
    has_defaults = not params.keys() & {"init", "fill", "max_features"}
    return is_linear and has_defaults and isinstance(dim, int) and dim >= shape.n_classes - 1


def _get_mac_metrics(mac: Estimator) -> dict[str, object]:
    return {"n_basis": mac.centers_.shape[0], "mu": mac.mu_}


def _get_gradient_metrics(reducer: Estimator) -> dict[str, object]:
    return {"gradient_seconds": reducer.get_gradient_seconds()}


def _get_svm_metrics(svm: Estimator) -> dict[str, object]:
    return {"sigma": svm.gamma_**-0.5}


PREPROCESSORS = {
    PREPARE: Method(
        title="preprocessing",
        estimator="reproduce.preprocessing.preprocessor:Preprocessor",
        revision=4,
    ),
    "divide": Method(title="division", estimator="reproduce.preprocessing.scaling:Divide"),
    "tfidf": Method(title="tf-idf", estimator="reproduce.preprocessing.scaling:Tfidf"),
}
REDUCERS = {
    "lda": Method(
        title="LDA",
        description="linear discriminant analysis, the directions that best separate the class "
        "means",
        reference='R. A. Fisher, "The use of multiple measurements in taxonomic problems", Annals '
        "of Eugenics 7, 1936.",
        estimator=f"{_LINEAR}:LDA",
        is_linear=True,
        revision=2,
        defaults={"shrinkage": [0.1, 0, 0.5, 0.9]},
        exclusive_params=("shrinkage", "ridge"),
        is_limited_by_classes=True,
        is_nested=_is_always_nested,
        complexity=1,
    ),
    "pca": Method(
        title="PCA",
        description="principal component analysis, the directions of most variance, without "
        "regard to the classes",
        reference='H. Hotelling, "Analysis of a complex of statistical variables into principal '
        'components", Journal of Educational Psychology 24, 1933.',
        estimator=f"{_LINEAR}:PCA",
        is_linear=True,
        is_supervised=False,
        revision=2,
        is_nested=_is_always_nested,
        is_rotation_invariant=True,
        complexity=1,
    ),
    "pls": Method(
        title="PLS-DA",
        description="partial least squares, the directions that covary most with the classes",
        reference='M. Barker and W. Rayens, "Partial least squares for discrimination", Journal '
        "of Chemometrics 17, 2003.",
        estimator=f"{_LINEAR}:PLS",
        is_nested=_is_always_nested,
        is_rotation_invariant=True,
        complexity=2,
        is_linear=True,
    ),
    "nca": Method(
        title="NCA",
        description="neighbourhood components analysis, a projection that suits nearest neighbours",
        reference='J. Goldberger, S. Roweis, G. Hinton and R. Salakhutdinov, "Neighbourhood '
        'components analysis", NIPS 2004.',
        estimator=f"{_LINEAR}:NCA",
        is_linear=True,
        revision=2,
        reported=("row_cap",),
        cost=8,
        needs_dense=True,
    ),
    "ist": Method(
        title="IST",
        description="the implicit softmax transform, a linear projection that is trained together "
        "with a polynomial classifier",
        reference=_IST_PAPER,
        estimator="reproduce:IST",
        is_compiled=True,
        is_linear=True,
        revision=2,
        defaults={"degree": [2, 1, 3], "alpha": [10, 1, 50]},
        protocol_params=("share",),
        derive_metrics=_get_gradient_metrics,
        reported=("loss", "n_iter", "degree"),
        cost=8,
        needs_dense=True,
        check_size=_check_polynomial_size,
        overfits=_is_degree_too_high,
        is_nested=_is_ist_nested,
        complexity=3,
    ),
    SPARSE_IST: Method(
        title="sparse IST",
        description="IST on a signature, a few features that forward selection picks",
        revision=2,
        reference=_IST_PAPER,
        estimator="reproduce:IST",
        is_compiled=True,
        is_linear=True,
        defaults={"max_features": [10, 20, 50], "degree": [1, 2]},
        takes_feature_groups=True,
        reported=("loss", "n_iter", "degree"),
        cost=4,
        needs_dense=True,
        check_size=_check_polynomial_size,
        overfits=_is_selection_unsuitable,
        complexity=4,
    ),
    "mac": Method(
        title="MAC",
        description="a nonlinear map that is trained together with linear SVMs, by the method of "
        "auxiliary coordinates",
        reference='W. Wang and M. Á. Carreira-Perpiñán, "The role of dimensionality reduction in '
        'classification", AAAI 2014.',
        estimator="reproduce:MAC",
        is_compiled=True,
        revision=2,
        defaults={
            "gamma_factor": [1, 0.25, 4],
            "alpha": [0.02, 0.2],
            "standardize": False,
            "min_stages": 1,
        },
        has_usable_init=True,
        is_rotation_invariant=True,
        protocol_params=("trace", "stop_on_validation"),
        derive_metrics=_get_mac_metrics,
        exclusive_params=("gamma_factor", "gamma"),
        reported=("n_iter",),
        cost=5,
    ),
    "posterior": Method(
        title="posterior map",
        description="an embedding in which each class has a point, and each sample lies near the "
        "points of the classes that it may belong to",
        estimator="reproduce:PosteriorMap",
        is_compiled=True,
        revision=2,
        defaults={"standardize": False},
        reported=("row_cap",),
        cost=10,
    ),
    "mmi": Method(
        title="MMI",
        description="maximum mutual information, a linear projection that maximizes a kernel "
        "estimate of the quadratic mutual information with the classes",
        reference='K. Torkkola, "Feature extraction by non-parametric mutual information '
        'maximization", JMLR 3, 2003.',
        estimator="reproduce:MMI",
        is_linear=True,
        revision=2,
        defaults={"shrinkage": [0.1, 0, 1], "width": [0.25, 0.1, 0.05, 0.5, 1]},
        protocol_params=("share",),
        derive_metrics=_get_gradient_metrics,
        reported=("n_iter",),
        cost=2,
        needs_dense=True,
    ),
    "ica": Method(
        title="ICA",
        description="independent component analysis, the most nearly independent directions among "
        "those of most variance, without regard to the classes",
        reference='A. Hyvärinen, "Fast and robust fixed-point algorithms for independent '
        'component analysis", IEEE Transactions on Neural Networks 10, 1999.',
        estimator=f"{_LINEAR}:ICA",
        is_linear=True,
        is_supervised=False,
        defaults={"scale": ["unit", "variance"]},
    ),
    "skew": Method(
        title="skew",
        description="a random linear map that makes the rows of the reducer before it oblique",
        estimator="reproduce.reducers.skew:Skew",
        is_linear=True,
        is_supervised=False,
    ),
}
CLASSIFIERS = {
    "lvq": Method(
        title="LVQ",
        description="learning vector quantisation, a classifier that keeps some prototypes of each "
        "class and picks the nearest: plain LVQ1, or OLVQ1 with a learning rate for each prototype",
        reference='T. Kohonen, J. Kangas, J. Laaksonen and K. Torkkola, "LVQ_PAK: a program '
        'package for the correct application of learning vector quantization algorithms", IJCNN '
        "1992.",
        estimator="reproduce:LVQ1",
        is_compiled=True,
        revision=2,
        defaults={"orderings": 10, "max_rows": 25_000},
        protocol_params=("orderings", "max_rows"),
        cost=1.5,
        needs_dense=True,
    ),
    SVM: Method(
        title="Gaussian SVM",
        description="a support vector machine, a classifier with smooth, curved boundaries",
        reference=_SVM_PAPER,
        estimator="reproduce:GaussianSVM",
        is_compiled=True,
        revision=2,
        defaults={"width": [1, 2, 0.5], "C": [10, 1], "max_rows": 25_000},
        bounds={"width": (1 / 16, 16), "C": (0.01, 1e4)},
        protocol_params=("sigma", "width", "max_rows"),
        derive_metrics=_get_svm_metrics,
        exclusive_params=("width", "sigma", "gamma"),
        reported=("n_basis", "solver"),
        is_rotation_invariant=True,
        cost=3,
        complexity=1,
    ),
    "logistic": Method(
        title="logistic regression",
        description=(
            "a classifier with linear boundaries, and a coefficient for each feature and class"
        ),
        reference='S. le Cessie and J. C. van Houwelingen, "Ridge estimators in logistic '
        'regression", Applied Statistics 41, 1992.',
        estimator=f"{_BASELINES}:Logistic",
        defaults={"C": [1, 0.1, 100]},
        bounds={"C": (1e-4, 1e4)},
        is_rotation_invariant=True,
        cost=1,
        complexity=0,
    ),
    BOOSTING: Method(
        title="boosted trees",
        description="histogram gradient boosting, a classifier that adds up many small decision "
        "trees",
        reference='J. H. Friedman, "Greedy function approximation: a gradient boosting machine", '
        "Annals of Statistics 29, 2001.",
        estimator=f"{_BASELINES}:Boosting",
        revision=2,
        reported=("column_cap",),
        cost=60,
        is_storable=False,
    ),
    "linear-svm": Method(
        title="linear SVM",
        description="a support vector machine, a classifier with linear boundaries",
        reference=_SVM_PAPER,
        estimator=f"{_BASELINES}:LinearSVM",
        revision=2,
        defaults={"C": [1, 0.1, 0.01, 10]},
        bounds={"C": (0.01, 1e3)},
        cost=1,
    ),
    "nn": Method(
        title="nearest neighbour",
        description="a classifier that copies the class of the nearest training sample",
        reference='T. Cover and P. Hart, "Nearest neighbor pattern classification", IEEE '
        "Transactions on Information Theory 13, 1967.",
        estimator=f"{_BASELINES}:NearestNeighbour",
        reported=("n_basis",),
    ),
}
METHODS = PREPROCESSORS | REDUCERS | CLASSIFIERS


def split_reducer(reducer: str) -> list[str]:
    """Return the method names in `reducer`, which is a pipeline such as "pca+mac"."""
    return [] if reducer == NO_REDUCER else reducer.split("+")


def get_classifier_title(name: str, params: Mapping[str, object], experiment: Experiment) -> str:
    """Return the title of the algorithm that these values of "method.parameter" select."""
    if name != "lvq":
        return get_method_title(name, experiment)
    return "OLVQ1" if params.get("lvq.learning_rate", "optimised") == "optimised" else "LVQ1"


def get_method_title(name: str, experiment: Experiment) -> str:
    """Return the title of a method, or of a pipeline such as "pca+mac"."""
    if name == NO_REDUCER:
        return "unreduced"
    methods = {step: find_method(step, experiment) for step in split_reducer(name)}
    return " + ".join(method.title if method else step for step, method in methods.items())


def find_method(name: str, experiment: Experiment) -> Method | None:
    """Return a built-in method, one that the experiment declares, or one given as module:name."""
    if name in METHODS:
        return METHODS[name]
    declared = experiment.methods.get(name, CustomEstimator(build=name) if ":" in name else None)
    if declared is None:
        return None
    return Method(
        title=declared.title or name,
        estimator=declared.build,
        dim_parameter=declared.dim_parameter,
        cost=5,
        is_storable=False,
        is_custom=True,
    )
