import csv
import io
import json

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rrs_program.errors import InputError
from rrs_program.evaluation.data import tables
from rrs_program.evaluation.data.tables import read_rows

COLUMNS = ("question", "final_answer")
ROWS = [
    {"question": 'Café, "crème"; a|b\nor not?', "final_answer": "007"},
    *({"question": "What’s this?", "final_answer": gold} for gold in ("1/2", "NA", "1e5")),
]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def table(rows=ROWS, separator=",", header=COLUMNS):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows([header, *(row.values() for row in rows)])
    return text.getvalue()


def read(folder, name, content, **options):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return [row for _, row in read_rows(folder / name, COLUMNS, **options)]


SAVED = {
    "clean.csv": table(),
    "semicolons.csv": table(separator=";"),
    "tabs.csv": table(separator="\t"),
    "pipes.txt": table(separator="|"),
    "hint.csv": "sep=;\n" + table(separator=";"),
    "CASE.CSV": table(header=(" QUESTION", "Final Answer ")),
    "camel.tsv": table(separator="\t", header=("Question", "finalAnswer")),
    "title.csv": 'Question\n"Week 3, with answers\n\n' + table(),
    "empty-rows.csv": "\n,\n" + table() + " , \n\n",
    "joined.csv": table(ROWS[:1]) + "\ufeff" + table(ROWS[1:]),
    "fenced.csv": f"```csv\n{table()}```\n",
    "windows.csv": table().replace("\n", "\r\n").encode("cp1252"),
    "mac.csv": table().replace("\n", "\r"),
    "bom.csv": table().encode("utf-8-sig"),
    "unicode.txt": table(separator="\t").encode("utf-16"),
    "big-endian.csv": ("\ufeff" + table()).encode("utf-16-be"),
    "unmarked.csv": table().encode("utf-16-le"),
    "wide.csv": table().encode("utf-32"),
    "false-bom.csv": b"\xef\xbb\xbf" + table().encode("cp1252"),
    "clean.jsonl": "\n" + LINES + "\n",
    "powershell.jsonl": LINES.encode("utf-16"),
    "lines.json": LINES,
    "clean.json": json.dumps(ROWS),
    "array.jsonl": json.dumps(ROWS, indent=2),
    "wrapped.json": json.dumps({"id": 1, "authors": [{"name": "x"}], "data": ROWS}, indent=2),
    "jq.json": "\n".join(json.dumps(row, indent=2) for row in ROWS),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(name, tmp_path):
    assert read(tmp_path, name, SAVED[name]) == ROWS


def test_parquet(tmp_path):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS), tmp_path / "a.parquet")
    assert list(read_rows(tmp_path / "a.parquet")) == list(enumerate(ROWS, 1))


def test_json_numbers_keep_their_spelling(tmp_path):
    spellings = ["1e5", "1.10", "-0", "9" * 5000]
    rows = read(tmp_path, "a.jsonl", "\n".join(f'{{"final_answer": {number}}}' for number in spellings))
    assert [row["final_answer"] for row in rows] == spellings


def test_rows_are_numbered_as_a_spreadsheet_shows_them(tmp_path):
    (tmp_path / "a.csv").write_text("Title\n\n" + table(), encoding="utf-8")
    assert [number for number, _ in read_rows(tmp_path / "a.csv", COLUMNS)] == [4, 5, 6, 7]


def test_long_cells_and_streamed_files(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "STREAM_OVER", 1000)
    rows = [{"question": "é, " * 100_000, "final_answer": "1"}]
    assert read(tmp_path, "a.csv", table(rows).encode("utf-8-sig")) == rows
    with pytest.raises(InputError, match="--encoding"):
        read(tmp_path, "a.csv", table(rows).encode("cp1252"))


def test_a_code_page_is_announced_and_can_be_named(tmp_path, caplog):
    rows = [{"question": "Сколько?", "final_answer": "два"}]
    assert read(tmp_path, "a.csv", table(rows).encode("cp1251"), encoding="cp1251") == rows
    assert not caplog.text
    read(tmp_path, "a.csv", table(rows).encode("cp1251"))
    assert "read as windows-1252 (--encoding" in caplog.text


def test_a_code_page_that_cannot_be_windows_1252_is_guessed(tmp_path, caplog):
    rows = [{"question": "りんごが三個、みかんが二個あります。全部でいくつですか？", "final_answer": "五"}]
    assert read(tmp_path, "a.csv", table(rows).encode("cp932")) == rows
    assert "is not UTF-8: read as" in caplog.text


REFUSED = {
    "unquoted.csv": ("question,final_answer\nAdd 1, 2,3\n", "row 2 has 3 cells under 2"),
    "unclosed.csv": ('question,final_answer\na,1\n"b,2\nc,3\n', "row 3 has a stray double quote"),
    "twice.csv": ("question,Question\na,b\n", "row 1 has two columns named 'question'"),
    "twice.jsonl": ('{"question": 1, "question": 2}', "row 1 has two columns named 'question'"),
    "cut.jsonl": (LINES + '{"question": "a', "line 5 is not valid JSON"),
    "comma.json": ('\n[\n{"question": 1},\n]', "is not valid JSON"),
    "scalars.json": ("[1, 2]", "row 1 is not an object"),
    "splits.json": (json.dumps({"train": ROWS, "test": ROWS}), r"several lists of rows \(train, test\)"),
    "deep.json": ("[" * 200_000, "nested too deeply"),
    "binary.csv": (b"PK\x03\x04\x00\x00", "not plain text"),
    "text.parquet": (table(), "not a readable Parquet"),
    "book.xlsx": (b"PK", "save it as .csv"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_the_file_and_the_cause(name, tmp_path):
    content, cause = REFUSED[name]
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read(tmp_path, name, content)


def test_size_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_TEXT", 100)
    with pytest.raises(InputError, match="line 1 passes the limit of 100"):
        read(tmp_path, "a.json", json.dumps(ROWS))
    with pytest.raises(InputError, match="save it as JSON Lines"):
        read(tmp_path, "a.json", json.dumps(ROWS, indent=1))


CELLS = st.text(st.sampled_from("a0é→ ,;|\t\n\"'\\\u2028"), max_size=12).map(lambda text: f"<{text}")


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.builds(lambda *cells: dict(zip(COLUMNS, cells, strict=True)), CELLS, CELLS), max_size=5),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_what_was_written_is_read_back(tmp_path_factory, rows, separator, encoding):
    folder = tmp_path_factory.getbasetemp()
    assert read(folder, "back.csv", table(rows, separator).encode(encoding)) == rows
    assert read(folder, "back.json", json.dumps(rows, ensure_ascii=False, indent=1).encode(encoding)) == rows


PIECES = st.sampled_from([b'"question"', *(bytes([byte]) for byte in b'{}[]:,;"1 \n\r\xff\xfe\0\x81')])


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(PIECES, max_size=14).map(b"".join), st.sampled_from(["any.csv", "any.json"]))
def test_any_bytes_give_rows_or_a_message(tmp_path_factory, content, name):
    try:
        assert all(isinstance(row, dict) for row in read(tmp_path_factory.getbasetemp(), name, content))
    except InputError as error:
        assert name in str(error)
