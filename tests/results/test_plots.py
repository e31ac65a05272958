import io

import numpy as np
import pytest
from matplotlib import pyplot

import fastrecover as fr
from oracles import X, y

HULL = fr.HullMargin(0.5)


def drawn(result, **options):
    """The points of each source, and the curve."""
    figure = result.plot(**options)
    figure.savefig(io.BytesIO())
    pyplot.close(figure)
    marks = {each.get_gid(): each.get_offsets() for each in figure.axes[0].collections}
    return {name: marks[name] for name in marks if name}, figure.axes[1].lines[0].get_xydata()


@pytest.mark.parametrize("options", [{"assume": HULL}, {"assume": HULL, "budget": 8}, {}])
def test_each_row_is_drawn_with_the_mark_of_its_source(options):
    result = fr.recover(X, lambda rows: [f"${label}^$" for label in y[rows]], seed=0, **options)
    marks, curve = drawn(result)
    for source in fr.Source:
        shown = marks.get(source.name.lower(), np.empty((0, 2)))
        assert shown.tolist() == X[result.source == source].tolist()
    assert curve[-1].tolist() == [result.n_queries, np.mean(result.codes >= 0)]


@pytest.mark.parametrize("m", [1, 5])
def test_large_data_is_sampled_but_every_answer_is_drawn(m):
    points, truth = fr.datasets.make_clusters(100_000, m, 12, 0.5, seed=0)
    result = fr.recover(points, truth.take, HULL, seed=0)
    marks, _ = drawn(result, max_points=500)
    assert len(marks["asked"]) == result.n_queries
    assert 490 < len(marks["proved"]) <= 500


def test_a_result_with_no_answer_and_chosen_columns():
    result = fr.Recovery(X, HULL).result()
    assert drawn(result, columns=(1, 0))[0]["unresolved"].tolist() == X[:, ::-1].tolist()
    with pytest.raises(ValueError, match="columns must be two numbers below 2"):
        result.plot(columns=(0, 2))
