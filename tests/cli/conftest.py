"""The folder in which a test runs the command line."""

import pytest

from command_line import NAMES, save
from fastrecover.points import columns
from oracles import X, y


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Work in a new folder that holds t.csv, which is read in several pieces."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(columns, "_PIECE_ROWS", 400)
    save([f"p{row}" for row in range(len(X))], NAMES[y])
