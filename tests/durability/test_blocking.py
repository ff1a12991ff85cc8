import asyncio
import itertools
import signal
import sys
import threading

import pytest

from dme_plugin.blocking import Background, blocking


async def double(number):
    await asyncio.sleep(0)
    return 2 * number


def test_it_works_inside_a_running_loop_and_inside_itself():
    async def nested():
        return blocking(double(2))

    assert asyncio.run(nested()) == blocking(nested()) == 4


@pytest.mark.parametrize("kind", [ValueError, SystemExit, KeyboardInterrupt])
def test_what_the_coroutine_raises_is_raised(kind):
    async def fail():
        raise kind("from within")

    with pytest.raises(kind, match="from within"):
        blocking(fail())


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_wherever_an_interrupt_lands_the_work_has_cleaned_up_or_never_begins():
    background, begun = Background(), set()

    async def work(log):
        log.append("begun")
        try:
            await asyncio.Future()
        finally:
            await asyncio.sleep(0.001)
            log.append("cleaned up")

    def interrupt_at(instruction):
        count = itertools.count()

        def trace(frame, event, argument):
            frame.f_trace_opcodes = True
            if event == "opcode" and next(count) == instruction:
                raise KeyboardInterrupt
            return trace

        return trace

    for instruction in itertools.count():
        log, tracer = [], sys.gettrace()
        with pytest.raises(KeyboardInterrupt) as raised:
            try:
                sys.settrace(interrupt_at(instruction))
                background.run(work(log))
            finally:
                sys.settrace(tracer)
        on_return = log.copy()
        assert background.run(double(1)) == 2
        assert on_return == log and log in ([], ["begun", "cleaned up"])
        begun.add(bool(log))
        if any(entry.name == "__exit__" for entry in raised.traceback) and log:  # it has been once round its wait
            break
    background.close()
    assert begun == {False, True}


def test_ctrl_c_does_not_wait_for_a_thread_that_was_left_behind():
    release = threading.Event()

    def load():
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        release.wait()

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            blocking(asyncio.to_thread(load))
    finally:
        release.set()
        signal.signal(signal.SIGINT, before)
