"""Compressed files, and the errors for input that exceeds a limit."""

import bz2
import gzip
import io
import lzma
import zipfile

import pytest
from user_files import assert_raises, load_table, make_labelled_frame

TEXT = make_labelled_frame().to_csv(index=False).encode()


def make_zip(**files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in files.items():
            archive.writestr(name, member)
    return content.getvalue()


@pytest.mark.parametrize(
    "compress", [gzip.compress, bz2.compress, lzma.compress, lambda t: make_zip(a=t)]
)
def test_compressed_table_is_read(compress):
    assert load_table(compress(TEXT)).digest == load_table(TEXT).digest
    with assert_raises("damaged"):
        load_table(compress(TEXT)[:-30])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (make_zip(a=TEXT, b=TEXT), "a zip archive of 2 files"),
        (make_zip(mimetype="application/vnd.oasis.opendocument.spreadsheet"), "(.ods)"),
        (b"1," * 4_000_000, "a line of over 4,000,000 characters"),
        (b"a,b,kind\n1," + b"x" * 200_000 + b",ash\n", "a cell of over 131,072 characters"),
    ],
    ids=["two files", "ods", "long line", "long cell"],
)
def test_unsupported_input_error_names_the_cause(content, message):
    with assert_raises(message):
        load_table(content)


@pytest.mark.parametrize(
    "compress", [gzip.compress, lambda t: make_zip(**{"[Content_Types].xml": t})]
)
def test_decompressed_size_is_limited(compress, monkeypatch):
    monkeypatch.setattr("reproduce.io.readers.source._MIN_SIZE_LIMIT", 1_000_000)
    with assert_raises("decompresses to over 1 MB"):
        load_table(compress(b"0,0,a\n" * 500_000))


def test_sheet_cell_count_is_limited():
    book, content = pytest.importorskip("openpyxl").Workbook(), io.BytesIO()
    book.active["A1"] = book.active["XFD9000"] = "kind"
    book.save(content)
    with assert_raises("spans over 20,000,000 cells"):
        load_table(content.getvalue())


def test_deeply_nested_toml_gives_a_one_line_error(cli, tmp_path):
    (tmp_path / "deep.toml").write_text("title = " + "[" * 5000 + "]" * 5000)
    [line] = cli("run", "--experiment", "deep.toml", code=2).stderr.splitlines()
    assert "nested too deeply" in line
