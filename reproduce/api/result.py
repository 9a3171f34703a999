"""What `reproduce.run` returns. pandas, scikit-learn and matplotlib are imported on demand."""

from functools import cached_property
from typing import TYPE_CHECKING

from reproduce.errors import ReproduceError
from reproduce.experiment.request import Request
from reproduce.experiment.running.task_queue import TaskQueue
from reproduce.options import normalize_method_name
from reproduce.reporting.formats.csv import make_result_rows
from reproduce.reporting.tables.layout import make_run_sections
from reproduce.reporting.tables.study import make_study_sections
from reproduce.results.loading import CVResult, filter_study, load_results
from reproduce.storage.records import Run

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from sklearn.pipeline import Pipeline

    from reproduce.reporting.figures.figure import Figure
    from reproduce.tabular.summary import Summary


class RunResult:
    """The stored results of one call of `reproduce.run`.

    Printing it gives the summary of your table, or the tables of the papers' data.

    Attributes
    ----------
    runs : list of Run
        One for each data set.
    n_missing, n_stored : int
        The numbers of tasks that had to be computed, and that were already stored.
    """

    def __init__(self, queue: TaskQueue, request: Request, *, dry_run: bool) -> None:
        tested = request.train if request.test is None else request.test
        self._index = None if request.transpose else getattr(tested, "index", None)  # of pandas
        self._request = request  # `plot` reads a feature from its table
        self._queue, self._store, self._dry_run = queue, queue.store, dry_run
        self._missing_keys = {task.key for task in queue.missing_tasks}
        self.runs: list[Run] = list(dict.fromkeys(plan.run for plan in queue.plans))
        self.n_missing = len(self._missing_keys)
        self.n_stored = len(queue.tasks) - self.n_missing

    @property
    def failures(self) -> list[str]:
        """Each task that failed, with the reason."""
        tasks = self._queue.tasks
        return [f"{tasks[key]}: {reason}" for key, reason in self._queue.failures.items()]

    def format_summaries(self) -> str:
        """Return the summary of each of your tables, as text. The papers' data has none."""
        if not (summaries := self._load_summaries()):
            return ""
        from reproduce.reporting.summary_text import render_summary

        return "\n\n".join(map(render_summary, summaries))

    @cached_property
    def summary(self) -> "Summary":
        """What the run found, such as `error`, `error_ci`, `auc` and `warnings`."""
        from reproduce.tabular.summary import load_summary

        summary = load_summary(self._store, self._run)
        summary.to_dict()  # reads the results now, so that the values outlive their directory
        return summary

    @cached_property
    def metrics(self) -> "pd.DataFrame":
        """Each class's metrics with their confidence intervals, as in metrics.csv."""
        from reproduce.tabular.exports import make_class_table

        return _make_frame(make_class_table(self.summary, self._classes))

    @cached_property
    def table(self) -> "pd.DataFrame":
        """A row for each configuration, with the columns of `reproduce table --format csv`."""
        return _make_frame(make_result_rows(self._load_requested()))

    @cached_property
    def model(self) -> "Pipeline":
        """The recommended model, as `reproduce.load` returns it."""
        from reproduce.tabular.model import load

        return load(self._run.dataset, results_dir=self._store.results_dir, run=self._run.id)

    @cached_property
    def rows(self) -> "pd.DataFrame":
        """The columns of rows.csv for each row of your table, under your frame's index."""
        from reproduce.io.encoding import encode_labels
        from reproduce.tabular.exports import make_row_table

        schema, classes = self.summary.run.schema, self._classes
        assert schema
        # The plan's own rows, as a later run on the same samples may store other ones.
        rows = self._queue.plans[0].table_rows
        frame = _make_frame(make_row_table(self.summary, classes, rows))
        if label := schema.find_column("label"):
            labels = zip(encode_labels(schema, frame[label.name]), frame[label.name], strict=True)
            frame[label.name] = [classes[i] if i >= 0 else text or None for i, text in labels]
        if self._index is not None and rows and rows.numbers:
            frame.index = self._index[[number - 1 for number in rows.numbers]]
        return frame

    @cached_property
    def columns(self) -> "pd.DataFrame":
        """The features, most important first, as in columns.csv."""
        from reproduce.tabular.exports import make_feature_table

        return _make_frame(make_feature_table(self.summary))

    @property
    def methods(self) -> str:
        """The text of methods.md."""
        from reproduce.reporting.methods_text import render_methods

        return render_methods(self.summary)

    def plot(
        self, ax: "Axes | None" = None, *, reducer: str | None = None, color_by: str | None = None
    ) -> "Axes":
        """Draw a score plot of the test samples, by default that of the `x` and `y` of `rows`.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, on a new figure.
        reducer : str, default=None
            One of the run's reducers, such as "pls".
        color_by : str, default=None
            A column of your table. By default, the label.
        """
        from reproduce.reporting.figures.scores import make_score_figure
        from reproduce.tabular.scores import load_sample_column, select_score_result

        column = load_sample_column(self.summary, color_by, self._request) if color_by else None
        result = select_score_result(self.summary, reducer and normalize_method_name(reducer))
        figure = make_score_figure(self.summary, result, column) if result else None
        return _draw_figure(ax, figure, "there is no score plot, as no reducer has finished.")

    def plot_loadings(self, ax: "Axes | None" = None, *, reducer: str | None = None) -> "Axes":
        """Draw the largest signed loadings of a linear model.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, on a new figure.
        reducer : str, default=None
            A linear reducer of the run. By default, the recommended model if it is linear.
        """
        from reproduce.reporting.figures.scores import make_loading_figure

        figure = make_loading_figure(self.summary, reducer and normalize_method_name(reducer))
        return _draw_figure(ax, figure, "there are no loadings, as no model is linear.")

    def plot_outliers(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each sample's Q residual against its Hotelling's T², on `ax` or a new figure."""
        from reproduce.reporting.figures.outliers import make_outlier_figure

        problem = "there is no outlier plot, as the run has no distances from a PCA model."
        return _draw_figure(ax, make_outlier_figure(self.summary), problem)

    def plot_feature(self, ax: "Axes | None" = None, *, feature: str | None = None) -> "Axes":
        """Draw a feature's values by class, as box plots with the samples.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, on a new figure.
        feature : str, default=None
            One of the six most important numeric features. By default, the first.
        """
        from reproduce.reporting.figures.box_plots import make_box_figure

        problem = "there is no box plot, as the run has ranked no numeric feature."
        return _draw_figure(ax, make_box_figure(self.summary, feature), problem)

    def plot_roc(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the ROC curve, averaged over the outer folds, on `ax` or a new figure."""
        from reproduce.reporting.figures.performance import make_roc_figure

        problem = "there is no ROC curve, as no test fold has probabilities for two classes."
        return _draw_figure(ax, make_roc_figure(self.summary), problem)

    def plot_confusion(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the test samples' confusion matrix, on `ax` or a new figure."""
        from reproduce.reporting.figures.performance import make_confusion_figure

        return _draw_figure(ax, make_confusion_figure(self.summary))

    def plot_errors(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each reducer's error against its dimension, for the table's first classifier.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, on a new figure.
        """
        from reproduce.reporting.figures.runs import make_dimension_figure, make_error_figure

        done = [result for result in self._load_table(self._run) if result.is_done]
        figure = next(map(make_dimension_figure, self._load_summaries()), None)
        figure = figure or (make_error_figure(done) if done else None)
        return _draw_figure(ax, figure, "there are no errors to plot, as no reducer has finished.")

    def __repr__(self) -> str:
        if self._dry_run:
            return self._format_plan()
        return self.format_summaries() or self._format_tables()

    def _repr_html_(self) -> str | None:
        """Return the summaries as HTML. Without any, a notebook shows the text."""
        if self._dry_run or not (summaries := self._load_summaries()):
            return None
        from reproduce.reporting.notebook import render_summary_html

        return "".join(map(render_summary_html, summaries))

    @property
    def _run(self) -> Run:
        if len(self.runs) > 1:
            names = ", ".join(run.dataset for run in self.runs)
            raise ReproduceError(f"these results are of several data sets ({names}). Run one.")
        return self.runs[0]

    @property
    def _classes(self) -> list[object]:
        """The classes, in the type that the labels came in."""
        from reproduce.tabular.model import convert_labels

        schema = self.summary.run.schema
        assert schema
        return convert_labels(schema.classes, schema.label_type).tolist()

    def _load_summaries(self) -> list["Summary"]:
        if not (tables := [self._load_table(run) for run in self.runs if run.schema]):
            return []
        from reproduce.tabular.summary import summarize_results

        return list(filter(None, map(summarize_results, tables)))

    def _format_plan(self) -> str:
        from reproduce.reporting.schema_text import render_schema

        lines = [f"{render_schema(run.schema)}\n" for run in self.runs if run.schema]
        for key, task in self._queue.tasks.items():
            lines.append(f"{'compute' if key in self._missing_keys else 'stored '} {task}")
        return "\n".join(lines)

    def _format_tables(self) -> str:
        from reproduce.reporting.formats.markdown import render_sections

        results = self._load_requested()
        return render_sections(
            [*make_run_sections(results, False), *make_study_sections(results, False)]
        )

    def _load_table(self, run: Run) -> list[CVResult]:
        return filter_study(load_results(self._store, run), None)

    def _load_requested(self) -> list[CVResult]:
        """Load the results of the tables and studies that were requested."""
        studies = {c.study for plan in self._queue.plans for c, _ in plan.configurations}
        return [r for r in load_results(self._store, *self.runs) if r.study in studies]


def _draw_figure(ax: "Axes | None", figure: "Figure | None", problem: str = "") -> "Axes":
    """Draw a figure's first panel. Raises ReproduceError with `problem` if there is none."""
    from reproduce.reporting.figures.rendering import draw_panel

    if not (figure and figure.panels):
        raise ReproduceError(problem)
    return draw_panel(ax, figure.panels[0], figure.legend)


def _make_frame(data: object) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(data)
