"""Run each tutorial in a temporary directory, and regenerate its output and figures.

A `console` block holds commands, each after "$ " and followed by its output. Another block's first
line is a comment such as "# mine.py", and the block is saved under that name.

The arguments are the pages to run, by default all. The wide tutorial needs R with mixOmics.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

DOCS_DIRECTORY = Path(__file__).resolve().parents[1] / "docs"
TUTORIAL_PATHS = sorted(DOCS_DIRECTORY.glob("tutorial*.md"))
_CODE_BLOCK = re.compile(r"```(console|python|r|toml|latex)\n(.*?)```", re.DOTALL)
_PROGRESS_LINE = re.compile(r"\d+/\d+ tasks, |Compiling ")  # depends on timing and numba's cache


def _run_command(command: str, directory: Path) -> str:
    """Return the interleaved stdout and stderr of `command`, without progress lines."""
    env = {name: value for name, value in os.environ.items() if "REPRODUCE" not in name}
    env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), env["PATH"]])
    env |= {"COLUMNS": "100", "MPLBACKEND": "agg"}
    output = subprocess.check_output(
        command, shell=True, cwd=directory, env=env, stderr=subprocess.STDOUT, encoding="utf-8"
    )
    lines = output.splitlines(keepends=True)
    return "".join(line for line in lines if not _PROGRESS_LINE.match(line))


def run_tutorial(page: Path, directory: Path) -> tuple[str, dict[Path, str]]:
    """Run `page` in `directory`. Return its regenerated text, and each of its figures as SVG."""
    for table_path in DOCS_DIRECTORY.glob("tutorial/*.csv"):
        shutil.copy(table_path, directory)

    def run_block(block: re.Match[str]) -> str:
        language, code = block.groups()
        if language != "console":
            (directory / code.split()[1]).write_text(code, "utf-8")
            return block[0]
        commands = re.findall(r"^\$ (.*)", code, re.MULTILINE)
        transcript = "".join(
            f"$ {command}\n{_run_command(command, directory)}" for command in commands
        )
        return f"```console\n{transcript}```"

    text = _CODE_BLOCK.sub(run_block, page.read_text("utf-8"))
    figure_paths = [DOCS_DIRECTORY / link for link in re.findall(r"\((tutorial/.*\.svg)\)", text)]
    return text, {
        path: (directory / "figures" / path.name).read_text("utf-8") for path in figure_paths
    }


if __name__ == "__main__":
    for tutorial_path in list(map(Path, sys.argv[1:])) or TUTORIAL_PATHS:
        with tempfile.TemporaryDirectory() as working_directory:
            new_text, figures = run_tutorial(tutorial_path, Path(working_directory))
        for path, content in {tutorial_path: new_text, **figures}.items():
            path.write_text(content, "utf-8")
