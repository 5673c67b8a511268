"""anyratio targets"""

from dataclasses import fields

from anyratio.cli.options import TargetsFile
from anyratio.config.targets import load_targets
from anyratio.core.target import Target


def _describe(target: Target) -> str:
    shape = "free" if target.ratio is None else f"{target.ratio:.4g}:1"
    rules = [
        f"{rule.name} {getattr(target, rule.name)}"
        for rule in fields(Target)[3:]
        if getattr(target, rule.name) != rule.default
    ]
    shape = "the photo's shape" if target.is_source_shaped else shape
    return ", ".join(["{}x{}".format(*target.size) if target.size else shape, *rules])


def targets(file: TargetsFile = None) -> None:
    """List the named targets and sets."""
    for name, members in load_targets(file).items():
        is_set = [target.name for target in members] != [name]
        meaning = (
            "set of " + ", ".join(t.name for t in members) if is_set else _describe(members[0])
        )
        print(f"{name:<12} {meaning}")
