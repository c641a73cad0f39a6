"""Real repositories, gated by the file that --init writes. A model's time is its number of nodes."""

from pathlib import Path

from graphs import Builder
from support import commit, git


def model(path, pairs=10, shape=(1, 4)):
    """However many nodes it has, it gives the same outputs."""
    graph = Builder()
    x = graph.input("x", shape)
    for _ in range(2 * pairs):
        x = graph.node("Neg", x)
    graph.output("y", x, shape)
    return graph.save(Path(path))


def gated(cli, *words, branch="main"):
    """Commits the starting file for these models, and begins a change."""
    git("init", "-b", branch)
    done = cli("gate --init", *words)
    assert done.code == 0, done
    commit()
    git("switch", "-c", "change")


def edit(old, new):
    text = Path("execnet.toml").read_text()
    assert old in text
    Path("execnet.toml").write_text(text.replace(old, new))


def add(lines):
    """To the last case."""
    Path("execnet.toml").write_text(f"{Path('execnet.toml').read_text()}\n{lines}\n")


def verdicts(cli, flags=""):
    result = cli("gate --json -", flags).json
    assert result["errors"] == []
    return [each["verdict"] for each in result["comparisons"]]
