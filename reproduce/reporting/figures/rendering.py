"""Rendering panels into a PNG, SVG or PDF file, with a font that has their glyphs."""

import io
import textwrap
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import matplotlib as mpl
import matplotlib.figure
import matplotlib.style
import numpy as np
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.text import Text
from PIL import Image

from reproduce.reporting.figures.figure import (
    STYLE,
    Figure,
    Panel,
    get_class_color,
    get_class_marker,
    shorten_label,
)

_MAX_COLUMNS = 5
_PRINT_DPI = 300
_LEGEND_ROW_INCHES = 0.18
_CAPTION_CHARACTERS_PER_INCH, _CAPTION_LINE_INCHES = 17, 0.125
_DEFAULT_FONT = "DejaVu Sans"  # This font comes with matplotlib.
# These settings keep text editable, and make the files reproducible byte for byte.
_FILE_STYLE = {"svg.fonttype": "none", "pdf.fonttype": 42, "svg.hashsalt": "reproduce"}
_UNDATED = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}


class RenderedFile(NamedTuple):
    content: bytes
    missing_glyphs: set[str]  # No installed font has these characters, so they appear as boxes.
    # The last panel's samples, as fractions of the image's width and height from its top left.
    sample_positions: np.ndarray | None = None


def render_figures(figures: Iterable[Figure], *file_formats: str) -> dict[str, RenderedFile]:
    """Return each of `figures` with its caption in each of `file_formats`, by file name."""
    return {
        f"{figure.name}.{file_format}": render_panels(
            figure.panels,
            figure.panel_inches,
            file_format,
            _PRINT_DPI,
            figure.legend,
            figure.caption,
        )
        for figure in figures
        for file_format in file_formats
    }


def render_panels(
    panels: Sequence[Panel],
    inches: tuple[float, float],
    file_format: str,
    dpi: int,
    legend: Sequence[str],
    caption: str = "",
) -> RenderedFile:
    """Return `panels` as one file in `file_format`, with `legend` and `caption` below them.

    `inches` is the width and height of one panel, and `dpi` the resolution of raster graphics.
    """
    n_rows = -(-len(panels) // _MAX_COLUMNS)
    n_columns = -(-len(panels) // n_rows)
    width = inches[0] * n_columns
    longest = max((len(shorten_label(name)) for name in legend), default=0)
    legend_columns = max(1, int(width / (0.45 + 0.07 * longest)))
    legend_rows = -(-len(legend) // legend_columns)
    lines = textwrap.wrap(caption, int(width * _CAPTION_CHARACTERS_PER_INCH))
    caption_height = _CAPTION_LINE_INCHES * (len(lines) + bool(lines))
    footer_height = _LEGEND_ROW_INCHES * (legend_rows + 0.5 * bool(legend)) + caption_height
    height = inches[1] * n_rows + footer_height
    bottom = footer_height / height
    content = io.BytesIO()
    with mpl.style.context(["default", STYLE, _FILE_STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        layout = ConstrainedLayoutEngine(rect=(0, bottom, 1, 1 - bottom))
        figure = mpl.figure.Figure((width, height), dpi=dpi, layout=layout)
        caption_y = caption_height / height / 2
        figure.text(0.5, caption_y, "\n".join(lines), ha="center", va="center", fontsize=7)
        for position, panel in enumerate(panels, 1):
            axes = figure.add_subplot(n_rows, n_columns, position)
            axes.set_title(panel.title)
            points = panel.draw(axes)
        if legend:
            # This balances the lengths of the legend's rows.
            legend_columns = -(-len(legend) // legend_rows)
            figure.legend(
                *_make_legend_handles(legend),
                loc="upper center",
                bbox_to_anchor=(0.5, bottom),
                borderaxespad=0,
                ncols=legend_columns,
                handlelength=0.5,
            )
        missing = _add_fallback_fonts(figure)
        if any(_DEFAULT_FONT in text.get_fontfamily() for text in figure.findobj(Text)):
            # Type 42 embedding would wrongly declare an OpenType fallback font to be TrueType.
            mpl.rcParams["pdf.fonttype"] = 3
        figure.savefig(content, format=file_format, metadata=_UNDATED[file_format])
    if file_format != "png":
        return RenderedFile(content.getvalue(), missing)
    positions = None
    if panel.has_samples and points is not None:
        x, y = (axes.transData - figure.transFigure).transform(points).T
        positions = np.column_stack([x, 1 - y])
    return RenderedFile(_quantize_png(content, dpi), missing, positions)


def draw_panel(axes: Axes | None, panel: Panel, legend: Sequence[str] = ()) -> Axes:
    """Draw `panel` and `legend` on `axes`, or on a new pyplot figure if None. Return the axes."""
    if axes is None:
        from matplotlib import pyplot

        # pyplot's first figure sets up its backend in rcParams, which rc_context would undo.
        figure = pyplot.figure(figsize=(6, 4), layout="constrained")
    with mpl.rc_context(STYLE):
        axes = axes or figure.add_subplot()
        axes.set_title(panel.title)
        panel.draw(axes)
        if legend:
            columns = 1 + len(legend) // 18
            axes.legend(
                *_make_legend_handles(legend),
                loc="center left",
                bbox_to_anchor=(1, 0.5),
                ncols=columns,
            )
    # On the caller's axes, these texts were created without STYLE.
    for text in axes.title, *axes.get_xticklabels(), *axes.get_yticklabels():
        text.set_parse_math(False)
    _add_fallback_fonts(axes)
    return axes


def _make_legend_handles(class_names: Sequence[str]) -> tuple[list[Line2D], list[str]]:
    """Return the handles and the labels that `Axes.legend` takes, for `class_names`."""
    handles = [
        Line2D([], [], ls="", color=get_class_color(code), marker=get_class_marker(code))
        for code in range(len(class_names))
    ]
    return handles, list(map(shorten_label, class_names))


def _add_fallback_fonts(artist: Artist) -> set[str]:
    """Add fallback fonts to the texts in `artist`. Return the characters that no font has."""
    missing = set()
    for text in artist.findobj(Text):
        fonts = {
            character: _find_font(character)
            for character in text.get_text()
            if not character.isascii()
        }
        missing |= {character for character, font in fonts.items() if font is None}
        if fallbacks := sorted(
            {font for font in fonts.values() if font not in (None, _DEFAULT_FONT)}
        ):
            text.set_fontfamily([_DEFAULT_FONT, *fallbacks, "sans-serif"])
    return missing


@cache
def _find_font(character: str) -> str | None:
    """Return the family name of an installed font that has `character`, or None."""
    if font_manager.get_font(font_manager.findfont(_DEFAULT_FONT)).get_char_index(ord(character)):
        return _DEFAULT_FONT
    for path in _list_installed_fonts():
        # A font that cannot be loaded, such as a bitmap font, is skipped.
        with suppress(OSError, RuntimeError, NotImplementedError):
            font = font_manager.get_font(path)
            if font.get_char_index(ord(character)) and font.scalable:
                # The font may be newer than matplotlib's cache.
                font_manager.fontManager.addfont(path)
                return font.family_name
    return None


@cache
def _list_installed_fonts() -> list[str]:
    """Return the installed fonts' paths. Upright sans-serif fonts match best, and come first."""
    paths = font_manager.findSystemFonts()
    return sorted(paths, key=lambda path: ("Sans" not in path, "Regular" not in path, path))


def _quantize_png(png: io.BytesIO, dpi: int) -> bytes:
    """Return `png` with a colour palette, which makes the file about a third of the size."""
    buffer = io.BytesIO()
    image = Image.open(png).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)
    image.save(buffer, format="png", dpi=(dpi, dpi))
    return buffer.getvalue()
