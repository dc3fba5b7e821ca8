"""The `numweld` command. Each public module here defines one click `command` of its own name."""

import importlib
import pkgutil
from typing import Any

import click

from numweld.errors import NumweldError


class _Commands(click.Group):
    """Imports a command only when it is asked for, so that each starts quickly."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        return importlib.import_module(f"{__name__}.{cmd_name}").command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except NumweldError as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="numweld")
def _numweld() -> None:
    """Run unmodified NumPy code on a GPU or on all CPU cores."""


def main() -> None:
    _numweld(prog_name="numweld")
