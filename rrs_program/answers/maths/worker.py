"""One comparing process: a JSON request a line in, `true` or `false` out.

The kernel enforces every limit here, because a huge power holds Python's lock and no handler or thread would run.
"""

import fcntl
import json
import os
import resource
import signal
import sys

# Processor time, not clock time, so a busy machine gives the same grades.
SECONDS = 4
MEMORY = 2 << 30


def main(parent_pipe: int) -> None:
    for fatal in (signal.SIGIO, signal.SIGPROF):
        signal.signal(fatal, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    if sys.platform == "linux":
        fcntl.fcntl(parent_pipe, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(parent_pipe, fcntl.F_SETFL, os.O_ASYNC)
        ceiling = resource.getrlimit(resource.RLIMIT_AS)[1]
        if ceiling == resource.RLIM_INFINITY or ceiling > MEMORY:
            resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))

    from rrs_program.answers.maths.plain import Tolerance
    from rrs_program.answers.maths.structure import same_answer

    # The parser builds its tables on first use, which should not count against an answer.
    same_answer(r"\frac{\sqrt{2}}{2} x^{2}+\sin(\pi y)", r"(x-1)/2", Tolerance())
    print("ready", flush=True)
    for line in sys.stdin:
        signal.setitimer(signal.ITIMER_PROF, SECONDS)
        answer, gold, *tolerance = json.loads(line)
        try:
            same = same_answer(answer, gold, Tolerance(*tolerance))
        except MemoryError:
            return
        except Exception:  # SymPy raises all sorts on nonsense, and nonsense is a wrong answer.
            same = False
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(json.dumps(same), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]))
