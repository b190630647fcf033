import fcntl
import os
import pty
import re
import struct
import subprocess
import termios

from harness import BALLAST
from harness.workspace import clean_environment


def on_terminal(columns, *args, env=None, cwd=None):
    """What the command shows, on stdout and stderr together."""
    reader, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    shown = b""
    with subprocess.Popen([BALLAST, *args], stdin=subprocess.DEVNULL, stdout=terminal,
                          stderr=terminal, env=env, cwd=cwd) as process:
        os.close(terminal)
        try:
            while part := os.read(reader, 65536):
                shown += part
        except OSError:  # The other end is closed.
            os.close(reader)
    assert process.returncode == 0, shown
    return shown.decode().replace("\r\n", "\n")


def test_every_command_has_help_with_an_example_of_itself(ask, reference):
    overview = ask("--help")
    for name, command in reference["commands"].items():
        text = ask(*name.split(), "--help")
        assert f"\n  {name} " in overview and f"Usage: ballast {name} " in text
        assert re.search(f"Example:\n.*ballast {name}( |$)", text, re.MULTILINE), name
        assert all(option in text and meaning for option, meaning in command["options"].items())
    assert ask("help", "shard", "add") == ask("shard", "add", "-h")
    assert "\n  drain " in ask("shard", "--help") and "proxy" not in ask("shard", "--help")


def test_a_mistyped_command_or_option_gets_a_suggestion(tmp_path):
    for typed, meant in [("claenup", "cleanup"), ("shard drian c", "drain"), ("help plna", "plan"),
                         ("plan --tolerence 1", "--tolerance"), ("status --jsno", "--json")]:
        result = subprocess.run([BALLAST, *typed.split()], capture_output=True, text=True,
                                env=clean_environment(), cwd=tmp_path)
        assert (result.returncode, result.stdout) == (1, "")
        assert f'Did you mean "{meant}"?' in result.stderr


def test_output_suits_narrow_terminals_and_pipes(fleet):
    def shown(columns, *args, **env):
        return on_terminal(columns, *args, env={**fleet.env, "TERM": "xterm", **env},
                           cwd=fleet.folder)

    for args in ["--help"], ["plan", "--help"], ["config", "show"], ["map", "history"]:
        piped = fleet.run(*args).stdout
        for columns in 50, 80:
            text = shown(columns, *args)
            assert set(text.split()) == set(piped.split())
            assert [line for line in text.split("Example:")[0].splitlines()
                    if len(line) > columns and "  " in line] == []
    settings = fleet.json("config", "show")["settings"]
    assert len(fleet.run("config", "show").stdout.splitlines()) == 1 + len(settings)

    slowly = ["--yes", "--max-rate", "100rows"]
    bars = shown(80, "move", "0..10", "--to", "b", *slowly, NO_COLOR="1")
    assert "\x1b[" in bars and not re.search("\x1b\\[[0-9;]*m", bars)
    assert "\x1b" not in shown(80, "move", "10..20", "--to", "b", *slowly, TERM="dumb")
    piped = fleet.run("move", "20..30", "--to", "b", *slowly[1:])
    assert "copying" in piped.stderr and "\x1b" not in piped.stdout + piped.stderr


def test_bash_completes_commands_options_and_settings(ask):
    def complete(line):
        return subprocess.check_output(["bash", "-c", ask("reference", "bash") + """
            COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _ballast; echo "${COMPREPLY[@]}" """,
                                        "bash", *line.split(" ")], text=True).split()

    assert complete("ballast stat") == ["stats", "status"]
    assert complete("ballast shard dr") == ["drain"]
    assert complete("ballast move 0..5 --max-r") == ["--max-rate"]
    assert complete("ballast shard add c --cap") == ["--capacity"]
    assert complete("ballast config set wal_b") == ["wal_budget"]
    assert complete("ballast apply ") == []
