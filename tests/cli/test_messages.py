"""Messages hold what they refer to as data, and each front end words that in its own way."""

import ast
import logging
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer

import harmonium as hm
from harmonium._cli import app, console
from harmonium._cli.console import in_flags, naming
from harmonium._data.shares import counting_from
from harmonium._errors import Term, message_of, real, say, term
from tests.support.commands import attempt, run

SOURCE = {path: ast.parse(path.read_text()) for path in Path(hm.__file__).parent.rglob("*.py")}
PYTHON_WORDING = re.compile(r"\bhm\.|\b[a-z_]+=|\b[a-z]+_[a-z]+\b|\bmodel\.(?!safe)\w")
# What a user might write, and the library says too.
LOOKALIKES = [
    *("more sweeps", "hm.BM", "(hm.BM)", "header=True", "device='cpu'", "method 'ais'"),
    *("row 3", "X", "{}", "{n}", "{0!r:>9}", "fit", "split without groups."),
]


def calls(name):
    nodes = (node for tree in SOURCE.values() for node in ast.walk(tree))
    return [x for x in nodes if isinstance(x, ast.Call) and ast.unparse(x.func) == name]


def terms():
    """Return the terms that are written out in the source."""
    found = [say(x.args[0].value, *[0] * len(x.args[1:])) for x in calls("say")]
    for call in calls("term"):
        if all(isinstance(x, ast.Constant) for x in call.args):
            found.append(term(*(x.value for x in call.args)))
    return [part for message in found for part in message.problem if isinstance(part, Term)]


def test_an_error_holds_its_problem_argument_and_remedy_and_survives_pickling():
    with pytest.raises(ValueError, match="groups") as caught:
        hm.split(np.zeros((4, 2)), groups=[None] * 4)
    for error in caught.value, pickle.loads(pickle.dumps(caught.value)):
        message = message_of(error)
        assert type(error) is ValueError
        assert str(error) == "groups is missing in every row. Fill it in, or split without groups."
        assert message.argument.name == "groups"
        assert message.remedy[0] == "Fill it in, or "
        assert in_flags(error) == (
            "--group is missing in every row. Fill it in, or leave out --group."
        )


@pytest.mark.parametrize(
    ("template", "python", "typed"),
    [
        ("{learning_rate}", "learning_rate", "--learning-rate"),
        ("{l2:a penalty}", "a penalty", "--l2"),
        (
            "{decimal='comma'} or {='point'}",
            "decimal='comma' or 'point'",
            "--decimal comma or point",
        ),
        ("{header=True}, {header=False}", "header=True, header=False", "--header, --no-header"),
        ("{sheet=}", "sheet=", "--sheet"),
        ("{n}", "n", "-n"),
        ("{hm.PCD()}", "hm.PCD()", "--method pcd"),
    ],
)
def test_one_message_has_two_wordings(template, python, typed):
    assert (say(template), in_flags(say(template))) == (python, typed)


def test_an_argument_is_its_file_and_a_setting_stays_a_flag():
    message = say("{valid} is empty. Give {valid=}.")
    with naming(valid="a.csv"):
        assert in_flags(message) == "a.csv is empty. Give --valid."
    assert in_flags(message) == "--valid is empty. Give --valid."
    with pytest.raises(TypeError, match=r"^a\.csv must be a number"), naming(valid="a.csv"):
        real("valid", "one")


def test_the_log_is_worded_too(caplog):
    with console.plain_warnings():
        logging.getLogger("harmonium").warning(say("Lower {batch_size}."))
    assert caplog.messages == ["Lower --batch-size."]


def test_no_template_is_built_from_other_text():
    assert all(isinstance(call.args[0], ast.Constant) for call in calls("say"))


def test_every_term_is_worded_in_flags_that_exist():
    commands = typer.main.get_command(app).commands.values()
    flags = {x for each in commands for p in each.params for x in (*p.opts, *p.secondary_opts)}
    found = terms()
    assert len(found) > 80
    with naming(J="couplings.csv"):
        typed = [console._typed(x) for x in found]
    assert [x for x in typed if PYTHON_WORDING.search(x)] == []
    named = {word for x in typed for word in x.rstrip(".,").split() if word.startswith("--")}
    assert named - flags == set()


def test_the_command_line_has_no_phrase_that_the_library_does_not_say():
    assert {*console._PHRASES} - {x for t in terms() for x in (t.name, t.words)} == set()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("messages")
    bits = np.random.default_rng(0).integers(0, 2, (40, len(LOOKALIKES)))
    pd.DataFrame(bits, columns=LOOKALIKES).to_csv(folder / "bits.csv", index=False)
    for family, hidden in ("rbm", "3"), ("bm", "3"), ("dbn", "3,2"):
        output = folder / f"{family}.safetensors"
        run(f"train {folder}/bits.csv -o {output} --model {family} --hidden {hidden} --steps 2")
    return folder


@pytest.mark.parametrize("text", LOOKALIKES)
def test_a_users_cells_columns_and_files_are_never_reworded(folder, text):
    table = pd.DataFrame({"b": [0, 1] * 30 + [0], text: [*np.arange(60) / 7, text]})
    table.to_csv(path := folder / f"{text} has.csv", index=False)
    result = attempt(f'train "{path}" -o {folder}/new.safetensors')
    assert result.err.startswith(
        f"Error: Column {text!r} of {path} seems to hold numbers, but has {text!r} in row 61 "
    )
    assert result.err.endswith("give --kind COLUMN=categorical or =ignore.\n")


def test_a_share_of_the_rows_shifts_only_the_rows_number():
    table = pd.DataFrame({"row 1": [*np.arange(60) / 7, "row 2"]})
    expected = r"^Column 'row 1' of X seems to hold numbers, but has 'row 2' in row 161 "
    with pytest.raises(ValueError, match=expected), counting_from(100):
        hm.units_for(table)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("train bits.csv -o m.safetensors --learning-rate 0", "--learning-rate must"),
        ("train bits.csv -o m.safetensors --encoding fit", "--encoding fit is unknown"),
        ("train bits.csv -o m.safetensors --pretrain", "--pretrain"),
        (
            "train bits.csv -o m.safetensors --model bm --hidden 3 --method pseudo-likelihood",
            "--method pcd, or use an RBM, a DBN or --no-hidden-couplings",
        ),
        ("evaluate bm.safetensors bits.csv --method pseudo", "Use --method auto."),
        ("evaluate dbn.safetensors bits.csv --method raise", "--method bound or importance"),
        ("evaluate bits.csv bits.csv", "that `harmonium train` wrote"),
        ("mutations dbn.safetensors -o m.csv", "with `harmonium evaluate`"),
        ("contacts rbm.safetensors -o c.csv", "(--model bm)"),
        ("statistics rbm.safetensors bits.csv -o s.npz --sampler tempering", "--sampler"),
        ("finetune bm.safetensors bits.csv --labels y.csv -o m.safetensors", "Fine-tuning needs"),
        ("sample rbm.safetensors -o s.csv -n 3 --start bits.csv", "bits.csv has 40 rows, but -n"),
    ],
)
def test_the_command_line_shows_no_python(folder, monkeypatch, line, words):
    monkeypatch.chdir(folder)
    Path("y.csv").write_text("a\nb\n" * 20)
    result = attempt(line)
    assert result.code == 1
    assert words in result.err
    assert not PYTHON_WORDING.search(result.err)
