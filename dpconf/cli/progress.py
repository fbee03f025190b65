"""A progress bar on a terminal's stderr, for work that turns out to be slow."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from dpconf.cli.output import console

#: Told what is being done, and what share of it is done if that is known.
Progress = Callable[[str, float | None], None]
#: Seconds before a bar appears, so that quick commands do not flicker.
_DELAY = 0.5


@contextmanager
def progress_bar(title: str) -> Iterator[Progress]:
    if not (sys.stderr.isatty() and (screen := console(stderr=True)).is_interactive):
        yield lambda label, share: None
        return
    from rich import progress

    from dpconf.config.writer import one_line

    text = progress.TextColumn("{task.description}", markup=False)
    bar = progress.Progress(progress.BarColumn(20), progress.TimeElapsedColumn(), text, console=screen, transient=True)
    task, timer = bar.add_task(one_line(title), total=None), threading.Timer(_DELAY, bar.start)

    def update(label: str, share: float | None) -> None:
        bar.update(task, description=one_line(f"{title}: {label}"), completed=share or 0)
        # `update` cannot take a total back. It is above 1, since a finished task's clock stops.
        bar.tasks[0].total = None if share is None else 1.001

    timer.start()
    try:
        yield update
    finally:
        timer.cancel()
        timer.join()
        bar.stop()
