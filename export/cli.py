"""The `clotwatch-model` command. Each subcommand imports its work when it is called."""

import typer

from appliance.terminal.exits import explained
from export.commands.evaluate import evaluate
from export.commands.export import export
from export.commands.reviews import compare, reviews
from export.commands.train import prepare, train

app = typer.Typer(
    help="Trains, exports and scores Clotwatch's models.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (prepare, train, export, evaluate, reviews, compare):
    app.command()(explained()(command))


def main() -> None:
    app(prog_name="clotwatch-model")
