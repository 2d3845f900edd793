"""The `orray` command: flags to settings, then one call into the pipelines."""

import argparse
import atexit
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from inspect import Parameter, signature
from typing import Literal, NoReturn, get_args, get_origin

import orray
from orray.engine.imports import import_for_good
from orray.errors import OrrayError, suggestion
from orray.pipelines.interrupts import Terminated

COMMANDS = {
    "simulate": "Make a labelled dataset of ToF images, hysteroscopy trials or tracked people.",
    "ingest": "Decode images, videos, sensor tables, body tracks and labels into a dataset.",
    "inspect": "Print a dataset's cases, hours, splits, classes and gaps, and write its contact sheet.",
    "relabel": "Correct a dataset's labels from a table, and leave its pixels and splits as they are.",
    "withdraw": "Remove a case from a dataset for good, and list the runs that used it.",
    "pretrain": "Train an encoder on unlabelled intensity and depth, video or body tracks.",
    "embed": "Write the features of every frame to a Parquet file.",
    "finetune": "Learn activities, masks or actions from a share of the labels, and score the test cases.",
    "sweep": "Fine-tune over starts, label shares, seeds and hyperparameters, into one table.",
    "changepoints": "Find the events that a progress model marks, and turn them into observables.",
    "hsmm": "Segment trials into activities with a hidden semi-Markov model, from as few as one annotated.",
    "chain": "Run progress, changepoints and hsmm, and compare sensors alone with learned observables.",
    "predict": "Apply a trained model to new recordings, and write their timelines or masks.",
    "suggest": "Name the unlabelled cases to label next, by a pretrained model.",
    "export": "Write a model as a bundle that runs without Ray, with ONNX files and an encoder for timm.",
    "report": "Write the HTML page and tables of a run or a sweep.",
    "doctor": "Check each node's versions, GPUs, storage and collectives, and whether a job would fit.",
}
POSITIONAL = ("simulator", "dataset", "source", "run")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise OrrayError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


def main(arguments: Sequence[str] | None = None) -> None:
    """Without `arguments`, this is the whole program: it takes the process's own, and ends it."""
    words = sys.argv[1:] if arguments is None else arguments
    try:
        # Only the chosen command is imported, so that --help is instant.
        command = _commands().parse_args(words[:1] or ["--help"]).command
        if arguments is None:
            import_for_good([f"orray.pipelines.{command}"])
        getattr(orray, command)(**_settings(command, words[1:]))
    except OrrayError as error:
        sys.exit(f"orray: {error}")
    except KeyboardInterrupt as interruption:
        print("orray: Interrupted. The same command picks up where this one stopped.", file=sys.stderr)
        sys.exit(143 if isinstance(interruption, Terminated) else 130)
    if arguments is None:
        _leave()


def _leave() -> NoReturn:
    """Python would take a second to dismantle torch, object by object."""
    atexit._run_exitfuncs()
    sys.stdout.flush()
    os._exit(0)


def _commands() -> _Parser:
    parser = _Parser(prog="orray", description=orray.__doc__)
    parser.add_argument("--version", action="version", version=orray.__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        commands.add_parser(name, help=purpose)
    return parser


def _settings(command: str, arguments: Sequence[str]) -> dict[str, str]:
    """The flags that were given, as text. Each field of the command's config is one; the config parses it."""
    config = getattr(import_module(f"orray.pipelines.{command}"), f"{command.title()}Config")
    parser = _Parser(
        prog=f"orray {command}",
        description=COMMANDS[command],
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    parameters = signature(getattr(orray, command)).parameters
    if recipe := parameters.get("recipe"):
        parser.add_argument(
            "--recipe", metavar="NAME|FILE", help=f"Settings to start from ({recipe.default})."
        )
    known: list[str] = []
    for name, field in config.dotted_fields().items():
        if not field.description:  # Too rich for a flag: recipes set it.
            continue
        choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
        default = (
            "" if recipe or field.is_required() or field.default is None else f" (default: {field.default})"
        )
        metavar, purpose = (
            "|".join(choices) or name.split(".")[-1].upper(),
            f"{field.description}{default}".replace("%", "%%"),
        )
        if name in POSITIONAL:
            parser.add_argument(name, metavar=metavar, help=purpose)
            continue
        flags = dict.fromkeys([f"--{name.removesuffix('.name')}".replace("_", "-"), f"--{name}"])
        required = name in parameters and parameters[name].default is Parameter.empty
        parser.add_argument(*flags, dest=name, metavar=metavar, help=purpose, required=required)
        known += flags
    settings, unknown = parser.parse_known_args(arguments)
    if unknown:
        raise OrrayError(f"`orray {command}` does not take {unknown[0]}.{suggestion(unknown[0], known)}")
    return vars(settings)
