"""Error messages, formatted for Python and for the command line."""

import ast
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import popa_tf
from popa_tf.errors import OPTIONS, Argument, Message, PopaError, format_error


@pytest.mark.parametrize(
    ("argument", "python_text", "command_text"),
    [
        (Argument("axes"), "axes=", "--axes"),
        (Argument("axes", "tx,rx"), 'axes="tx,rx"', "--axes tx,rx"),
        (Argument("cells", np.int64(0)), "cells=0", "--cells 0"),
        (Argument("out", "DIR"), "out=DIR", "--out DIR"),
        (Argument("resume", True), "resume=True", "--resume"),
        (Argument("start_from", "pretrained"), 'start_from="pretrained"', "--from pretrained"),
        (Argument("columns", "cell=Cell ID"), 'columns="cell=Cell ID"', "--columns 'cell=Cell ID'"),
        (Argument("noise_dbm", -90), "noise_dbm=-90", "--set noise_dbm=-90"),
        (Argument("bandwidth_hz"), "bandwidth_hz=", "--set bandwidth_hz=VALUE"),
    ],
)
def test_argument_is_spelled_for_python_and_for_the_command(argument, python_text, command_text):
    error = pickle.loads(pickle.dumps(PopaError(t"give {argument}.")))
    assert (str(error), format_error(error)) == (f"give {python_text}.", f"give {command_text}.")


def test_templates_messages_and_errors_nest():
    cause = PopaError(t"{1234.5:,.0f} {'a'!r}: give {Argument('unit', 'db')}")
    options = Message.join(" or ", [Argument("axes"), t"{Argument('cells', 2)} first", "nothing"])
    assert format_error(PopaError(t"{cause}; {options}")) == (
        "1,234 'a': give --unit db; --axes or --cells 2 first or nothing"
    )


def test_message_survives_json_and_compares_by_wording():
    message = Message(t"{3} drops; give {Argument('drops', 8)}")
    restored = Message.from_json(json.loads(json.dumps(message.to_json())))
    assert {restored} == {message} == {Message("3 drops", "; give ", Argument("drops", 8))}
    assert restored.format_for_command() == "3 drops; give --drops 8"


@pytest.mark.parametrize("text", ["gains_{seed}.npy", "{axes=tx,rx}", "{{out}}"])
def test_user_text_is_never_rewritten(text):
    for error in (PopaError(text), PopaError(t"{text}"), PopaError(t"{PopaError(text)}")):
        assert str(error) == format_error(error) == text


def test_command_reports_a_file_name_with_braces_unchanged(run_popa):
    assert "gains_{seed}.npy" in run_popa("compare", "--channels", "gains_{seed}.npy", status=1).stderr


def find_argument_calls(tree):
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    return [call for call in calls if getattr(call.func, "id", None) == "Argument"]


def test_every_argument_in_the_source_is_known_and_outside_f_strings():
    names, formatted_early = set(), []
    for path in Path(popa_tf.__file__).parent.rglob("*.py"):
        tree = ast.parse(path.read_text(encoding="utf-8"))
        names |= {getattr(call.args[0], "value", None) for call in find_argument_calls(tree)}
        f_strings = (node for node in ast.walk(tree) if isinstance(node, ast.JoinedStr))
        formatted_early += [
            (path.name, call.lineno) for node in f_strings for call in find_argument_calls(node)
        ]
    assert (
        {"axes"}
        < {name for name in names if isinstance(name, str)}
        <= {*OPTIONS, *popa_tf.Config.get_fields()}
    )
    assert formatted_early == []
