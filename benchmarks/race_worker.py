"""Time one library's answers, in its own environment: a JSON question on each line in, a JSON answer on each line out.

Each answer comes from a fork of a process that has only loaded the library and warmed it up on another question. So no
cache can answer, the peak memory is the call's own, and a call that runs away can be stopped.
"""

import json
import os
import resource
import signal
import sys
import time
import warnings

from race_libraries import LIBRARIES

MOST_BYTES = 8 << 30


def warm_up(library, sigma):
    """Twice, since a fork's first writes copy its pages, and the allocator has to grow."""
    for steps in (1111, 2222):
        library.epsilon([("sampled", sigma, 0.0123, steps)], 1.23e-6, 0.02 if library.takes_error else 1e-3)


def answer(library, loaded, question, arguments, limit):
    signal.alarm(limit)
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    warm_up(library, 1.0123)
    start = time.perf_counter()
    value = getattr(library, question)(*arguments)
    seconds = time.perf_counter() - start
    peak = max(loaded, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    return {"value": value, "seconds": seconds, "megabytes": peak / 1024}


def main():
    warnings.simplefilter("ignore")
    library = LIBRARIES[sys.argv[1]]()
    if sys.argv[1] != "opake":  # its thread pool, once started, does not survive a fork
        warm_up(library, 1.0321)
    loaded = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print("ready", flush=True)
    for line in sys.stdin:
        if not (child := os.fork()):
            try:
                found = answer(library, loaded, *json.loads(line))
            except Exception as error:
                found = {"failure": "cannot" if isinstance(error, NotImplementedError) else "fails"}
            signal.alarm(0)
            print(json.dumps(found), flush=True)
            os._exit(0)
        if status := os.waitpid(child, 0)[1]:
            print(json.dumps({"failure": "slow" if os.WTERMSIG(status) == signal.SIGALRM else "fails"}), flush=True)


if __name__ == "__main__":
    main()
