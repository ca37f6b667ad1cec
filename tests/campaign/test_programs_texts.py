"""What goes into a program's words, and what comes out of it."""

import csv
import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from optnet.campaign.read.plan import make_plan
from optnet.campaign.read.source import read_campaign
from optnet.parameters.texts import check_names, filled_text
from tests.support import journal

CAMPAIGN = """
[problem]
kind = "parameters"
parameters = { rate = [1, 2], which = ["m", "other"] }
[[objective]]
name = "cost"
command = %s
"""
RAW = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202e]")


def write(command, rest=""):
    Path("c.toml").write_text(CAMPAIGN % json.dumps(command) + rest)
    return "c.toml"


@pytest.mark.parametrize(
    "word",
    [
        *("{rate:.2f}", "{rate: .2f}", "{raet:.2f}", "{rate!r}", "{rate:03d}", "{rate:>5}"),
        *("{rate=}", "{rate[0]}", "{rate.real}", "{round(rate)}", "{int(rate * 10)}", "{rate +}"),
        *("{rate|round}", "{rate%.2f}", "{rate ? 1 : 2}", "{rate:.{rate}f}", "{2 * rate:.1e}"),
        *("--r={rate", "rate}", "{rate)", "{{{rate}}}", "${rate:.2f}", '{"r": {rate:.2f}}'),
        *("{seed:d}", "{design/x.json}", "{RATE:g}"),
    ],
)
def test_braces_that_would_stay_unfilled_are_refused(optnet, word):
    assert optnet("run", write(["echo", word])).refused("line 7")


def test_a_formula_with_blanks_in_a_command_that_is_one_text(optnet):
    assert optnet("run", write("echo {rate * 2}")).refused("quotes")


@pytest.mark.parametrize(
    "rest",
    ['field = "cost_{rate}"', 'label = "{rate}"', '[evaluator]\nagainst = ["dor:lanes={rate}"]'],
)
def test_texts_that_are_never_filled_name_no_parameter(optnet, rest):
    assert optnet("run", write(["echo", "1"], rest)).refused("{rate} is not filled in here")


def test_the_other_texts_are_checked_as_a_command_is(optnet):
    rest = '[simulation]\ntraffic = "incast:percent={rate:d}"'
    assert optnet("run", write(["echo", "1"], rest)).refused("{rate:d}", "cannot be filled")


@pytest.mark.parametrize(
    "text",
    [
        *('{"rate": @, "b": {"rate":1}}', "{rate: @}", "{rate: .x}", "{}", "a{1,3}", "{a:1}"),
        *("BEGIN { print rate * @ }", "{ rate = $1 }", "{ s += rate }", "{ rate++ }"),
        *('{ printf("%d", rate) }', "{ if (rate > 1) { print rate } }", "{print(rate)}"),
        *("${rate:-@}", "${rate%.*}", "{ echo rate; }", "f() { ./sim --rate @; }"),
    ],
)
def test_the_braces_of_other_languages_stay(text):
    check_names(text.replace("@", "{rate}"), ["rate"])
    assert filled_text(text.replace("@", "{rate}"), {"rate": 7}) == text.replace("@", "7")


ANSWERS = {
    "10%\r60%\r   \r7\n": 7,
    "100\r7\n": 7,
    "log\r\n7\r\n": 7,
    "\x1b[1;32m7\x1b(B\x1b[m\n\x1b[?25h": 7,
    "50%\r\x1b[K7": 7,
    "50%\x1b[2K\x1b[1G7": 7,
    "|\b/\b-\b7\a": 7,
    "7\n50%\r   \r": 7,
    "7\n50\n\x1b[1A\x1b[2K": 7,
    '\x1b]0;title\x07{\n\x1b[34m"cost"\x1b[0m: 7\n}\n': 7,
    "true": None,
    '{"cost": false}': None,
    "x" + "0" * 2**20 + "7": None,
}


def test_the_answer_is_what_a_terminal_shows_and_is_a_number(optnet):
    for number, output in enumerate(ANSWERS):
        Path(f"{number}.txt").write_bytes(output.encode())
    text = Path(write(["cat", "{rate}.txt"])).read_text()
    Path("c.toml").write_text(text.replace('[1, 2], which = ["m", "other"]', str([*range(13)])))
    optnet("run", "c.toml", "--out", "run")
    found = {one["parameters"]["rate"]: one["values"].get("cost") for one in journal("run")}
    assert found == dict(enumerate(ANSWERS.values()))


def test_an_answer_that_passes_through_a_slow_filter(optnet):
    Path("m.sh").write_text("echo 1; exec > >(sleep 0.1; cat); echo 7")
    assert optnet("run", write(["bash", "m.sh"]), "--json").json["best"]["objectives"]["cost"] == 7


@given(st.lists(st.sampled_from([*"\x1b[]\r\n\b\a;?(0129AKJGHDmsu78 x", "\x1b["])).map("".join))
def test_no_output_leaves_a_control_code(output):
    from optnet.helpers.terminal import as_shown

    assert not RAW.search(as_shown(output))


@pytest.mark.parametrize("value", ["True", "numpy.float64(2) > 1"])
def test_a_function_s_truth_is_no_number(optnet, unguarded, value):
    Path("m.py").write_text(f"import numpy\ndef cost(design):\n    return {value}")
    text = Path(write([])).read_text().replace('"cost"\ncommand = []', '"m.py:cost"')
    Path("c.toml").write_text(text)
    outcome = optnet("run", "c.toml")
    assert outcome.status == 1 and "returned true, not a number" in outcome.err


@pytest.mark.slow
def test_odd_characters_reach_no_terminal_and_spoil_no_file(optnet):
    note = json.dumps("\x1b[31mred\x1b]0;x\x07 \x9b2J \ud800 \u202e [/bold]\nFinished")
    Path("1.sh").write_text(f"""printf '%s' '{{"cost": 1, "note": {note}}}'""")
    Path("2.sh").write_text(r"""printf '%s' '{"\ud800\u001b[2J": 1}'; printf '\302\233\0' >&2""")
    campaign = write(["sh", "{rate}.sh"], r'label = "a\u001b[2J[/b]$\\frac$"')
    outcomes = [optnet("run", campaign, "--out", "run"), optnet("report", "run")]
    assert [one.status for one in outcomes] == [0, 0] and "[/bold] Finished" in outcomes[0].err
    result = optnet("resume", "run", "--json").json
    with Path("run/history.csv").open(newline="") as file:
        texts = [cell for row in csv.reader(file) for cell in row]
    texts += [*result["notes"], result["first_failure"], Path("run/report.html").read_text()]
    texts += [path.read_text() for path in Path("run/report").glob("*.svg")]
    assert not RAW.search("".join([*texts, *(one.out + one.err for one in outcomes)]))


def test_a_message_shows_control_codes_as_text(optnet):
    assert optnet("run", write(["\x1b[2Jmissing"])).refused(r"\x1b[2Jmissing")


FILES = {
    "m.py": "import helper",
    "helper.py": "",
    "other.py": "",
    "bare": "print(1)",
    "m": "#!/bin/sh",
    "m.awk": "",
    "wrap.sh": 'cd "$(dirname "$0")"\npython3 "$HERE"/m.py > made.sh # other.py\nsh made.sh',
    "made.sh": "",
    "pkg/__init__.py": "",
    "pkg/__main__.py": "from . import part",
    "pkg/part.py": "",
    "pkg/go.sh": '/usr/bin/env "$(dirname "$0")/sim"',
    "pkg/sim": "#!/bin/sh",
    "log.txt": "",
}


@pytest.mark.parametrize(
    ("command", "watched"),
    [
        ("python3 -u m.py log.txt", "m.py helper.py"),
        ("python3 -X utf8 -W ignore bare log.txt", "bare"),
        ("env X=1 python3 m.py -o made.sh", "m.py helper.py"),
        ("timeout 5 nice -n 2 ./m log.txt", "m"),
        ("python3 -m m", "m.py helper.py"),
        ("python3 -m pkg", "pkg/__init__.py pkg/__main__.py pkg/part.py"),
        ("python3 -c 'import other; other.main()' log.txt", "other.py"),
        ("python3 {which}.py", "m.py helper.py other.py"),
        ("awk -f m.awk log.txt", "m.awk"),
        ("sh -ec './m {rate} > log.txt' log.txt", "m"),
        ("sh -c 'cc -o m m.c && ./m'", ""),
        ("sh pkg/go.sh", "pkg/go.sh pkg/sim"),
        ("bash -e wrap.sh", "wrap.sh m.py helper.py"),
    ],
)
def test_the_code_of_a_command_is_watched_and_its_output_is_not(optnet, command, watched):
    Path("pkg").mkdir()
    for name, text in FILES.items():
        Path(name).write_text(text)
    inputs = make_plan(read_campaign(Path(write(command)))).inputs
    assert set(inputs) == {Path(name).resolve() for name in watched.split()}


def test_resume_refuses_a_changed_script_after_a_flag(optnet):
    Path("m.sh").write_text("echo 1")
    assert optnet("run", write(["sh", "-u", "m.sh"]), "--out", "run").status == 0
    Path("m.sh").write_text("echo 2")
    assert optnet("resume", "run", "--evaluations", 200).refused("m.sh", "changed")
