"""A run: questions out, answers in, and the strategy that is kept going between them."""
