"""`python -m fastrecover`."""

from fastrecover.cli import main

if __name__ == "__main__":
    main(prog_name="fastrecover")
