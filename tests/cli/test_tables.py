import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastrecover.cli.tables import reader
from fastrecover.cli.tables.delimited import Dialect
from fastrecover.cli.tables.table import Columns, open_table

CLEAN = "name,x,y,kind\n007,1.5,-2.25,NA\nb,3,4e1,null\nc,0.125,6,\nd's,7,8,NA\n"
POINTS = [[1.5, -2.25], [3, 40], [0.125, 6], [7, 8]]
READ = POINTS, ["NA", "null", None, "NA"], ["007", "b", "c", "d's"]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def read(path, dialect=None, **choice):
    choice = Columns(**{"truth": "kind", "id": "name", **choice})
    with open_table(path, choice, Dialect(**dialect or {})) as table:
        labels = [] if table.truth is None else [[*table.classes, None][c] for c in table.truth]
        return table.X.tolist(), labels, table.ids(0, table.n).tolist()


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
    "last separator": CLEAN.replace("\n", ",\n"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n"),
    "spaced numbers": CLEAN.replace(",3,", ", 3 ,").replace("-", "\u2212"),
}
NOTED = {
    "title": ("Trees, by plot\n\n" + CLEAN, "passed over 'Trees by plot'"),
    "padded title": ("Trees,,,\n,,,\n" + CLEAN, "passed over 'Trees'"),
    "excel hint": ("sep=;\n" + GERMAN, "passed over 'sep='"),
    "column of words": (CLEAN.replace("\n", ",see 4\n"), "not features: 'see 4'"),
    "empty rows": (CLEAN.replace("b,", ",,,\n  \nb,") + ",,\n", r"empty rows \(3\)"),
}
REFUSED = {
    "text": (CLEAN.replace(",3,", ",three,"), r"row 1 .*column 'x' is 'three'"),
    "units": ("name,x,y,kind\na,1,$2,k\nb,1,3 kg,k\n", r"row 0 .*column 'y' is '\$2'"),
    "empty": (CLEAN.replace(",6,", ",,"), r"row 2 .*column 'y' is empty"),
    "nan": (CLEAN.replace(",6,", ",NaN,"), r"row 2 .*column 'y' is 'NaN'"),
    "rounded": (CLEAN.replace(",6,", f",{2**53 + 1},"), "cannot hold exactly"),
    "short row": ("\n" + CLEAN.replace("3,4e1,", ""), "line 4 has fewer than 4 cells"),
    "long row": (CLEAN.replace("null", "null,x"), "line 3 has more than 4 cells"),
    "open quote": (CLEAN.replace("null", '"null'), "line 3 has a quotation mark"),
    "commented row": (CLEAN.replace("b,", "# note\nb,"), "line 3 has fewer"),
    "thousands or decimals": ("name;x;kind\na;1,234;k\nb;5;k\n", "--decimal-comma"),
    "both marks": (GERMAN.replace(";3;", ";3.000;"), "'1,5', not a finite number"),
    "no header": (CLEAN.partition("\n")[2], "--no-header"),
    "index": ("".join(f"{i or ''},{x}\n" for i, x in enumerate(CLEAN.split())), "may be an index"),
    "two of a name": (CLEAN.replace(",y,", ",kind,"), "2 columns are called 'kind'"),
    "other name": (CLEAN.replace("kind", "sort"), "no column 'kind', only 'name', 'x'"),
    "encoding": (CLEAN.replace("b", "é").encode("cp1252"), "--encoding"),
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
    monkeypatch.setattr(reader, "_PIECE_ROWS", 64)
    points = np.random.default_rng(0).random((500, 4), np.float32)
    kinds = [None if row == 99 else row % 3 for row in range(500)]
    columns = {"name": range(500), "x": points[:, 0], "rest": list(points[:, 1:]), "kind": kinds}
    pq.write_table(pa.table(columns), tmp_path / "t.parquet", row_group_size=100)
    assert read(tmp_path / "t.parquet") == (points.tolist(), kinds, list(range(500)))
    with open_table(tmp_path / "t.parquet", Columns("kind", "name"), Dialect()) as table:
        assert (type(table.X), table.X.dtype) == (np.memmap, np.float32)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1.0, None], "is empty"),
        ([1, 2**53 + 1], "cannot hold exactly"),
        (["1", "two"], "is 'two'"),
        ([[1.0, 2.0], [1.0]], "has 1 values"),
        ([[1.0, 2.0], None], "is empty"),
        ([[1, 2], [1, None]], "not a finite number"),
    ],
)
def test_a_bad_parquet_cell_is_named(tmp_path, values, message):
    pq.write_table(pa.table({"x": values}), tmp_path / "t.parquet")
    with pytest.raises(ValueError, match=f"row 1 .*column 'x' .*{message}"):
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
    with open_table(tmp_path / "t.npy", Columns(truth="2"), Dialect()) as table:
        assert table.X.filename.samefile(tmp_path / "t.npy")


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
