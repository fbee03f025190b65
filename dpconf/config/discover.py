"""Find the configs in folders."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from dpconf.config.nodes import parse
from dpconf.config.source import read_source
from dpconf.errors import InputError, Problem

_TELLING = {"privacy", "releases", "epsilon"}


def _looks_like_config(path: Path) -> bool:
    """Generous, so that a damaged config is reported rather than passed over."""
    try:
        text = read_source(path).text
    except InputError:
        return True
    keys = {key.lower() for key in re.findall(r"""(?:^|[{,\r])\s*["']?(\w+)["']?\s*:""", text, re.MULTILINE)}
    if len(keys & _TELLING) < 2:
        with suppress(InputError):  # keys can be written in ways that the pattern does not know
            keys |= set(parse(text, []).entries or ())
    return len(keys & _TELLING) >= 2


def configs_inside(folder: Path, problems: list[Problem]) -> Iterator[Path]:
    def unreadable(error: OSError) -> None:
        problems.append(Problem(f"cannot read it: {error.strerror}", file=error.filename))

    seen = set()  # links may lead in a circle
    for parent, folders, names in os.walk(folder, onerror=unreadable, followlinks=True):
        seen.add(Path(parent).resolve())
        folders[:] = sorted(n for n in folders if not n.startswith(".") and Path(parent, n).resolve() not in seen)
        paths = (Path(parent, name) for name in sorted(names) if name.lower().endswith((".yaml", ".yml")))
        yield from filter(_looks_like_config, paths)


def find_configs(paths: Iterable[Path], problems: list[Problem]) -> list[Path]:
    """Each file that is named, and each config in or below a folder that is; once each."""
    found: dict[Path, Path] = {}
    for path in paths:
        files = list(configs_inside(path, problems)) if path.is_dir() else [path]
        if not files:
            problems.append(
                Problem("holds no config", "Name the files, or a folder with YAML configs.", file=str(path))
            )
        for file in files:
            found.setdefault(Path(os.path.realpath(file)), file)
    return list(found.values())
