"""Make property tests repeatable and quick, and give the command line a folder to work in."""

import pytest
from hypothesis import settings

from command_line import NAMES, save
from fastrecover.points import columns
from oracles import X, y

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Work in a new folder that holds t.csv, which is read in several pieces."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(columns, "_PIECE_ROWS", 400)
    save([f"p{row}" for row in range(len(X))], NAMES[y])
