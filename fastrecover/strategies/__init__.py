"""Who chooses the questions. `strategy.py` has the interface."""
