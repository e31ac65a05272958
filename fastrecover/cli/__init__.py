"""The command line."""

from typing import Any

import click

from fastrecover.cli import demo, margin, recover


class _Commands(click.Group):
    def main(self, *args: Any, **options: Any) -> Any:
        """Arguments are taken as typed. On Windows, click would expand them as globs."""
        return super().main(*args, **{**options, "windows_expand_args": False})


@click.group(
    cls=_Commands,
    commands=[demo.demo, recover.recover, margin.margin],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="fastrecover")
def main() -> None:
    """Label a whole data set exactly by asking a costly oracle about very few points.

    \b
    Examples:
      fastrecover demo
      fastrecover recover points.csv --hull-margin 0.2 --output labels.csv
      fastrecover margin points.csv --truth kind
    """
