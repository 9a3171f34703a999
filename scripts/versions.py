"""Print the installed versions of reproduce's transitive dependencies, as a constraints file."""

import platform
from importlib import metadata

from packaging.requirements import Requirement


def find_dependencies(name: str) -> set[str]:
    requirements = map(Requirement, metadata.requires(name) or [])
    direct_dependencies = {
        requirement.name.lower()
        for requirement in requirements
        if not requirement.marker or requirement.marker.evaluate({"extra": ""})
    }
    return direct_dependencies.union(*map(find_dependencies, direct_dependencies))


print(f"# Python {platform.python_version()}, {platform.system()} {platform.machine()}")
for package in sorted(find_dependencies("reproduce")):
    print(f"{package}=={metadata.version(package)}")
