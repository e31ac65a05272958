import bz2
import gzip
import json
import lzma
from contextlib import contextmanager

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastrecover.cli.labels import read_labels
from fastrecover.cli.tables.reader import ReadOptions
from fastrecover.cli.tables.table import Table, open_reader
from fastrecover.points import as_points
from fastrecover.points import columns as rules
from fastrecover.results.result import decode
from fastrecover.storage.fingerprint import fingerprint

CLEAN = "name,x,y,kind\n007,1.5,-2.25,NA\nb,3,4e1,null\nc,0.125,6,\nd's,7,8,NA\n"
POINTS = [[1.5, -2.25], [3, 40], [0.125, 6], [7, 8]]
READ = POINTS, ["NA", "null", None, "NA"], ["007", "b", "c", "d's"]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@contextmanager
def open_table(path, truth=None, **options):
    options = ReadOptions({"--truth": truth} if truth else {}, **options)
    with open_reader(path, options) as reader:
        yield Table(reader, options)


def read(path, dialect=None, stated=True, **choice):
    with open_table(path, **{"truth": "kind", "id": "name", **choice}, **dialect or {}) as table:
        truth = read_labels(table, "--truth")
        points = table.points(stated)[0]
        X = points.take(np.arange(points.n)).tolist()
        for row in points.incomplete:
            X[row] = None
        labels = [] if truth is None else decode(*truth).tolist()
        return X, labels, table.ids(slice(0, table.n)).tolist()


@pytest.fixture
def saved(tmp_path):
    def save(text, name="t.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return save


SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": GERMAN,
    "byte order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.strip(),
    "letter case": CLEAN.replace("name,x,y,kind", "Name ,X, Y,KIND"),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "padded quotes": "".join('"' + x.replace(",", '" ,  "') + '" \n' for x in CLEAN.splitlines()),
    "last separator": CLEAN.replace("\n", ",\n"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n"),
    "spaced numbers": CLEAN.replace(",3,", ", 3 ,").replace("-", "\u2212"),
    "spaces": CLEAN.replace("6,", '6,""').replace(",", " "),
    "aligned": "  " + CLEAN.replace("6,", '6,""').replace(",", "   ").replace("\n", " \n\t"),
    "numpy's header": "# " + CLEAN,
    "quoted tabs": CLEAN.replace(",", "\t").replace("NA", '"NA"').replace("name", '"name"'),
    "vector": "name,v,kind\n"
    + "".join(f'{i},"{p}",{k or ""}\n' for p, k, i in zip(*READ, strict=True)),
    "numpy's vector": "name\tv\tkind\n"
    + "".join(f"{i}\t{np.array(p)}\t{k or ''}\n" for p, k, i in zip(*READ, strict=True)),
    "json lines": "".join(
        json.dumps({"name": i, "x": p[0], "a/b": p[1:], **({"kind": k} if k else {})}) + "\n"
        for p, k, i in zip(*READ, strict=True)
    ),
}
NOTED = {
    "title": ("Trees, by plot\n\n" + CLEAN, "passed over 'Trees by plot'"),
    "padded title": ("Trees,,,\n,,,\n" + CLEAN, "passed over 'Trees'"),
    "excel hint": ("sep=;\n" + GERMAN, "passed over 'sep='"),
    "column of words": (CLEAN.replace("\n", ",see 4\n"), "not features: 'see 4'"),
    "index": ("".join(f"{i or ''},{x}\n" for i, x in enumerate(CLEAN.split())), "a row counter"),
    "r": (
        "".join(f"{i}," * bool(i) + f"{x}\n" for i, x in enumerate(CLEAN.split())),
        "a row counter",
    ),
    "dates": (CLEAN.replace("\n", ",2020-01-31\n").replace("2020-01-31", "day", 1), "dates"),
    "rows of separators": (CLEAN.replace("b,", ',,,\n"","","",""\nb,'), r"empty rows \(2\)"),
    "empty rows": (CLEAN.replace("b,", ",,,\n  \nb,") + ",,\n", r"empty rows \(3\)"),
}
REFUSED = {
    "text": (CLEAN.replace(",3,", ",three,"), r"row 1 .*column 'x' is 'three'"),
    "units": ("name,x,y,kind\na,1,$2,k\nb,1,3 kg,k\n", r"row 0 .*column 'y' is '\$2'"),
    "infinity": (CLEAN.replace(",6,", ",inf,"), r"row 2 .*column 'y' is 'inf'"),
    "row of dashes": (CLEAN.replace("007", ",-,-,\n007"), r"row 0 .*column 'x' is '-'"),
    "underscore": (CLEAN.replace(",6,", ",2020_01,"), r"row 2 .*column 'y' is '2020_01'"),
    "short vector": (SAME["vector"].replace("3, 40", "3"), r"row 1 .*not 2 finite numbers"),
    "joined rows": (CLEAN.replace("b,", '"b,').replace("c,", 'c",'), "joins 2 lines"),
    "joined aligned rows": (
        SAME["aligned"].replace("b ", '"b ').replace("c ", 'c" ').replace('""', "k"),
        "joins 2 lines",
    ),
    "rounded": (CLEAN.replace(",6,", f",{2**53 + 1},"), "cannot hold exactly"),
    "short row": ("\n" + CLEAN.replace("3,4e1,", ""), "line 4 has fewer than 4 cells"),
    "long row": (CLEAN.replace("null", "null,x"), "line 3 has more than 4 cells"),
    "open quote": (CLEAN.replace("null", '"null'), "line 3 has a quotation mark"),
    "commented row": (CLEAN.replace("b,", "# note\nb,"), "line 3 has fewer"),
    "thousands or decimals": ("name;x;kind\na;1,234;k\nb;5;k\n", "--decimal-comma"),
    "both marks": (GERMAN.replace(";3;", ";3.000;"), "'1,5', not a finite number"),
    "no header": (CLEAN.partition("\n")[2], "--no-header"),
    "index": (
        "".join(f"{i / 8 or ''},{x}\n" for i, x in enumerate(CLEAN.split())),
        "may be an index",
    ),
    "two of a name": (CLEAN.replace(",y,", ",kind,"), "2 columns are called 'kind'"),
    "other name": (CLEAN.replace("kind", "sort"), "no column 'kind', only 'name', 'x'"),
    "encoding": (CLEAN.replace("b", "é").encode("cp1252"), "--encoding"),
    "only words": ("name,x,kind\na,one,k\nb,two,k\n", r"unlike these columns: 'x' \(text\)"),
    "header only": ("name,x,kind\n", "no rows"),
    "nothing": ("", "is empty"),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("variant", SAME)
def test_a_variant_reads_as_the_clean_file(saved, variant):
    assert read(saved(SAME[variant])) == READ


@pytest.mark.parametrize("variant", NOTED)
def test_lines_that_are_not_data_are_passed_over_with_a_note(saved, variant):
    with pytest.warns(UserWarning, match=NOTED[variant][1]):
        assert read(saved(NOTED[variant][0])) == READ


@pytest.mark.parametrize("variant", REFUSED)
def test_a_fault_is_named(saved, variant):
    with pytest.raises(ValueError, match=REFUSED[variant][1]):
        read(saved(REFUSED[variant][0]))


def test_options_settle_what_is_ambiguous(saved):
    assert read(saved(CLEAN.encode("utf-16")), {"encoding": "utf-16"}) == READ
    assert read(saved(CLEAN.replace(",", ":")), {"separator": ":"}) == READ
    assert read(saved(CLEAN.partition("\n")[2]), {"header": False}, truth="3", id="0") == READ
    assert read(saved("name;x;kind\na;1,234;k\n"), {"decimal_comma": True})[0] == [[1.234]]
    assert read(saved(CLEAN.replace(",x,y,", ",0,1,"))) == READ
    assert read(saved(CLEAN), features=["y,x"])[0] == [point[::-1] for point in POINTS]
    assert read(saved(CLEAN), ignore=["x"])[0] == [point[1:] for point in POINTS]


def test_labels_that_look_alike_stay_apart_with_a_note(saved):
    with pytest.warns(UserWarning, match="'NA' and 'na' are different"):
        assert read(saved(CLEAN.replace("null", "na")))[1][:2] == ["NA", "na"]


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_names_and_paths_stay_text(tmp_path, suffix):
    (folder := tmp_path / "kind=z").mkdir()
    name = "x'); DROP TABLE lines; --\""
    for stem, value in (("it's [1]", 1.0), ("it's 1", 2.0)):
        path = folder / (stem + suffix)
        if suffix == ".csv":
            path.write_text(f'rowid,"{name}"",kind\na,{value},k\n')
        else:
            pq.write_table(pa.table({"rowid": ["a"], name: [value], "kind": ["k"]}), path)
    found = read(folder / ("it's [1]" + suffix), id="rowid", features=[name])
    assert found == ([[1.0]], ["k"], ["a"])


def test_parquet_is_read_in_pieces_in_order_with_its_types(tmp_path, monkeypatch):
    monkeypatch.setattr(rules, "_PIECE_ROWS", 64)
    points = np.random.default_rng(0).random((500, 4), np.float32)
    kinds = [None if row == 99 else row % 3 for row in range(500)]
    columns = {"name": range(500), "x": points[:, 0], "rest": list(points[:, 1:]), "kind": kinds}
    pq.write_table(pa.table(columns), tmp_path / "t.parquet", row_group_size=100)
    assert read(tmp_path / "t.parquet") == (points.tolist(), kinds, list(range(500)))
    with open_table(tmp_path / "t.parquet", "kind", id="name") as table:
        assert (type(table.X.parts[0]), table.X.dtype) == (np.memmap, np.float32)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1.0, np.inf], "is 'inf'"),
        ([1, 2**53 + 1], "cannot hold exactly"),
        ([[1, 1], [1, 2**53 + 1]], "cannot hold exactly"),
        (["1", "two"], "is 'two'"),
        ([[1.0, 2.0], [1.0]], "not 2 finite numbers"),
    ],
)
def test_a_bad_parquet_cell_is_named(tmp_path, values, message):
    pq.write_table(pa.table({"x": values}), tmp_path / "t.parquet")
    with pytest.raises(ValueError, match=f"row 1.*column 'x'.*{message}"):
        read(tmp_path / "t.parquet", truth=None, id=None)


def test_numpy_files(tmp_path):
    kinds, rows = [5, 6, 5, 7], [0, 1, 2, 3]
    np.save(tmp_path / "t.npy", np.insert(POINTS, 1, kinds, axis=1))
    np.save(tmp_path / "y.npy", kinds)
    np.savez(tmp_path / "t.npz", points=POINTS, kind=kinds, name=READ[2])
    assert read(tmp_path / "t.npy", truth="1", id=None) == (POINTS, kinds, rows)
    apart = {"truth": str(tmp_path / "y.npy"), "id": None, "features": ["0,2"]}
    assert read(tmp_path / "t.npy", **apart) == (POINTS, kinds, rows)
    assert read(tmp_path / "t.npz") == (POINTS, kinds, READ[2])
    with open_table(tmp_path / "t.npy", "2") as table:
        assert table.X.base.base.filename.samefile(tmp_path / "t.npy")


@pytest.mark.parametrize(("name", "save"), [("t.npy", np.save), ("t.npz", np.savez)])
def test_pickled_and_cut_numpy_files_are_refused(tmp_path, name, save):
    path = tmp_path / name
    save(path, np.array(POINTS, object))
    with pytest.raises(ValueError, match="plain values"):
        read(path)
    save(path, np.array(POINTS))
    for size in (len(path.read_bytes()) - 9, 20, 0):
        path.write_bytes(path.read_bytes()[:size])
        with pytest.raises(ValueError, match="not a whole"):
            read(path)


BARE = {"truth": None, "id": None}


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("t.data", bytes),
        ("t.csv.gz", gzip.compress),
        ("t.bz2", bz2.compress),
        ("t.xz", lzma.compress),
    ],
)
def test_text_is_read_under_any_suffix(saved, name, pack):
    for text in (CLEAN, SAME["json lines"]):
        assert read(saved(pack(text.encode()), name)) == READ
    if pack is not bytes:
        with pytest.raises(ValueError, match="not a whole"):
            read(saved(pack(CLEAN.encode())[:-9], name))


@pytest.mark.parametrize("style", [{}, {"fmt": "%9.3f"}, {"header": "x y"}])
def test_what_numpy_saves_as_text(tmp_path, style):
    np.savetxt(tmp_path / "t.txt", POINTS, **style)
    assert read(tmp_path / "t.txt", {"header": False}, **BARE)[0] == POINTS
    if "header" in style:
        assert read(tmp_path / "t.txt", features=["y"], **BARE)[0] == [p[1:] for p in POINTS]


def test_a_stray_quotation_mark_in_a_tsv_loses_no_row(saved):
    text = CLEAN.replace(",", "\t").replace("b\t", '"Heroes\t').replace("d's", 'pipe 12"')
    assert read(saved(text)) == (*READ[:2], ["007", '"Heroes', "c", 'pipe 12"'])
    with pytest.raises(ValueError, match="joins 3 lines"):
        read(saved(text + '"two\nlines"\t1\t2\tk\n'))
    assert read(saved('name\tx\tkind\n"two\nlines"\t1\tk\n'))[2] == ["two\nlines"]


@pytest.mark.parametrize("gap", ["", "NA", " NaN ", "?"])
def test_a_row_with_a_gap_is_set_aside_or_filled(saved, gap):
    path = saved(CLEAN.replace(",40,", ",,").replace("4e1", gap))
    assert read(path)[0] == [POINTS[0], None, *POINTS[2:]]
    assert read(path, stated=False)[0][1] == pytest.approx([3, 11.75 / 3, 1])


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_a_file_and_a_frame_follow_the_same_rules(tmp_path, suffix):
    x, path = np.random.default_rng(0).integers(99, size=60) / 8, tmp_path / f"t{suffix}"
    frame = pd.DataFrame(
        {
            "id": range(60),
            "x": np.where(x > 11, np.nan, x),
            "v": [None, *np.c_[x, -x].tolist()[1:]],
            "flag": x > 5,
            "note": ["3 items missing" if row == 40 else "fine" for row in range(60)],
            "text": [f"row {row}" for row in range(60)],
            "day": [f"2021-03-0{row % 9 + 1}" for row in range(60)],
            "nested": [{"a": 1}] * 60,
        }
    )
    if suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        getattr(frame, f"to_{suffix[1:]}")(path, index=False)
    with pytest.warns(UserWarning, match="'id' .*'text' .*'day' .*'nested'") as notes:
        points, found = as_points(frame, cells="encode"), read(path, stated=False, **BARE)[0]
    assert [str(note.message) for note in notes] == [str(notes[0].message)] * 2
    assert points.features == ["x", "v", "flag", "note"]
    assert np.allclose(found, points.take(np.arange(60)))
    assert read(path, features=["id,flag"], **BARE)[0] == np.c_[range(60), x > 5].tolist()
    assert np.ptp(read(path, features=["day"], **BARE)[0]) == 8 * 86400


def test_the_fingerprint_is_that_of_the_columns_of_numbers(saved):
    path = saved("id,flag,x,colour\n" + "".join(f"{i},True,{i % 3}.5,red\n" for i in range(20)))
    with open_table(path) as table, pytest.warns(UserWarning, match="'id'"):
        found = {fingerprint(table.points(stated)[0]) for stated in (False, True)}
    assert found == {fingerprint(as_points([[i, i % 3 + 0.5] for i in range(20)]))}


def test_parquet_names_that_differ_in_case_stay_apart(tmp_path):
    pq.write_table(
        pa.table({"s": [{"a": [1]}], "A": [1], "a": [2]}), path := tmp_path / "t.parquet"
    )
    assert read(path, features=["a,A"], **BARE)[0] == [[2, 1]]


def test_a_wide_file_takes_no_more_queries(tmp_path, monkeypatch):
    query, counts = duckdb.DuckDBPyConnection.execute, []
    for width in (3, 900):
        X, seen = np.random.default_rng(0).random((20, width)), []
        monkeypatch.setattr(
            duckdb.DuckDBPyConnection, "execute", lambda *a, s=seen: s.append(1) or query(*a)
        )
        np.savetxt(tmp_path / "t.csv", X, delimiter=",")
        assert read(tmp_path / "t.csv", {"header": False}, **BARE)[0] == X.tolist()
        counts.append(len(seen))
    assert counts[0] == counts[1] > 0


@pytest.mark.parametrize(
    "text",
    [
        "red oak\nelm\n\nred oak\n",
        "red oak\nelm\n\nred oak\n\n",
        'kind\nred oak\nelm\n""\nred oak',
        "name\tkind\n007\tred oak\nb\telm\nc\t\nd's\tred oak\n",
        '{"label": "red oak"}\n{"label": "elm"}\n{}\n{"label": "red oak"}\n',
    ],
)
def test_labels_in_a_second_file(saved, text):
    found = read(saved(CLEAN), truth=str(saved(text, "y.txt")), ignore=["kind"])
    assert found[1] == ["red oak", "elm", None, "red oak"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\nb\na\n", "3 lines for 4 rows"),
        ("label\nb\na\nb\n", "4 lines for 4 rows"),
        ("name,kind\nb,1\n007,1\nc,2\nd's,2\n", "id 'b' in the place of '007'"),
        ("p,q\n" + "1,2\n" * 4, "must have one column"),
    ],
)
def test_a_second_file_that_does_not_fit_is_refused(saved, text, message):
    with pytest.raises(ValueError, match=message):
        read(saved(CLEAN), truth=str(saved(text, "y.txt")), ignore=["kind"])


def test_parquet_lists_are_vectors_whatever_they_begin_with(tmp_path):
    lists = {"b": [[True, False]] * 3, "x": [[None, 1.0], [2.0, 3.0], None]}
    pq.write_table(pa.table(lists), path := tmp_path / "t.parquet")
    assert read(path, **BARE)[0] == [None, [1, 0, 2, 3], None]


def test_a_cell_may_be_longer_than_duckdbs_default_for_a_row(saved):
    assert len(read(saved(CLEAN.replace("d's", "é" * 6_000_000)))[2][3]) == 6_000_000


def test_a_nul_character_stays_in_its_cell(saved):
    assert read(saved(CLEAN.replace("b,", "b\0c,")))[2][1] == "b\0c"
