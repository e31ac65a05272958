"""The quantities and bounds in the paper's theorems."""

from fastrecover.theory.bounds import (
    cheatrec_query_bound,
    cheatrec_sample_size,
    concept_rec_query_bound,
    concept_rec_sample_size,
    mrec_query_bound,
    mrec_sample_size,
)
from fastrecover.theory.margins import (
    center_proximity,
    margin_from_center_proximity,
    margin_from_separator,
    margin_from_stability,
)
from fastrecover.theory.packing import packing_bound, packing_estimate
from fastrecover.theory.slicing import coslicing_dimension, slicing_dimension

__all__ = [
    "center_proximity",
    "cheatrec_query_bound",
    "cheatrec_sample_size",
    "concept_rec_query_bound",
    "concept_rec_sample_size",
    "coslicing_dimension",
    "margin_from_center_proximity",
    "margin_from_separator",
    "margin_from_stability",
    "mrec_query_bound",
    "mrec_sample_size",
    "packing_bound",
    "packing_estimate",
    "slicing_dimension",
]
