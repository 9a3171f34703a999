import re

from reproduce.cli.run import run


def test_run_help_lists_each_option_once_and_the_papers_first(cli):
    sections = cli("run", "--help").stdout.split("The papers:")[1]
    listed = re.findall(r"^  (?:-h, )?(--[\w-]+)", sections, re.MULTILINE)
    assert sorted(listed) == sorted(["--help", *(param.opts[0] for param in run.params)])
    assert listed[0] == "--dataset"
