"""The one-versus-all margin and its closure."""
