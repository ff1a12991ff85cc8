"""Matches regexes in a process of its own, which the kernel ends when one takes too long.

It reads the examples and a time limit, then one regex a line, and answers each of these lines with one. Only the
standard library is imported, so that a new worker starts quickly.
"""

import json
import re
import signal
import sys
import warnings


def main() -> None:
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # end quietly if the run is killed
    signal.signal(signal.SIGPROF, signal.SIG_DFL)  # a parent may have left it ignored
    examples, seconds = json.loads(sys.stdin.buffer.readline())
    print("ready", flush=True)
    for line in sys.stdin.buffer:
        # CPU time, so that a busy machine fails no regex. The signal's default action is to kill.
        signal.setitimer(signal.ITIMER_PROF, seconds)
        try:
            search = re.compile(json.loads(line)).search
            answer = "".join(["1" if search(example) else "0" for example in examples])
        except Exception as error:  # compiling raises overflow, recursion and memory errors too
            answer = json.dumps(str(error) or type(error).__name__)
        signal.setitimer(signal.ITIMER_PROF, 0)
        sys.stdout.write(f"{answer}\n")
        sys.stdout.flush()


if __name__ == "__main__":
    main()
