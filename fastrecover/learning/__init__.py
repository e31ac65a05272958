"""Models that guess labels or rank rows. Nothing here bears on a proof or a bound."""
