import asyncio
import sys
import threading
from contextlib import suppress

import pytest

import dme_plugin
from dme_plugin import InputError, Message, ModelContext, Prompt, Sampling
from dme_plugin.errors import NoLogprobs
from dme_plugin.models import manual
from dme_plugin.models.manual import ManualModel, ManualSettings
from tests.toy import NUMBERS


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(manual, "_POLL_SECONDS", 0.002)
    monkeypatch.setattr(manual, "_QUIET_SECONDS", {"closed": 0, "none": 0, "open": 1e9})


def model(folder, concurrency=64):
    return ManualModel(ManualSettings(), ModelContext(str(folder), "manual", concurrency=concurrency))


async def polls():
    for _ in range(10):
        await asyncio.sleep(0.002)


async def ask(model, text, *seeds):
    """A task that gives the replies' texts, once it has had time to take any that are there."""

    async def collect():
        prompt = text if isinstance(text, Prompt) else Prompt((Message("user", text),))
        got = {
            slot: reply.text async for some in model.sample(prompt, seeds, Sampling(9)) for slot, reply in some.items()
        }
        return [got[slot] for slot in range(len(seeds))]

    task = asyncio.create_task(asyncio.wait_for(collect(), 60))
    await polls()
    return task


async def stop(*tasks):
    for task in tasks:
        assert not task.done()
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


def prompts(folder):
    return {int(path.name.split(".")[0]): path.read_text() for path in folder.glob("*.prompt.md")}


def test_a_restart_finds_each_reply_in_any_order_and_uses_it_once(tmp_path, caplog):
    async def main():
        first = model(tmp_path)
        await stop(await ask(first, "A", 1, 2), await ask(first, "B", 1))
        assert prompts(tmp_path) == {1: "A\n", 2: "A\n", 3: "B\n"}
        for number in 1, 2, 3:
            (tmp_path / f"{number}.reply.md").write_text(f"reply {number}")
        again = model(tmp_path)
        await stop(await ask(again, "C", 1), await ask(again, "A", 3))
        assert await (await ask(again, "B", 1)) == ["reply 3"]
        assert await (await ask(again, "A", 2, 1)) == ["reply 2", "reply 1"]
        await stop(await ask(model(tmp_path), "A", 1))
        assert prompts(tmp_path) == {1: "A\n", 2: "A\n", 3: "B\n", 4: "C\n", 5: "A\n", 6: "A\n"}

    asyncio.run(main())
    assert f"Waiting for {tmp_path / '3.reply.md'}" in caplog.text


def test_runs_at_once_get_their_own_numbers_and_an_emptied_folder_starts_again(tmp_path):
    async def main():
        await stop(await ask(model(tmp_path), "A", 1), await ask(model(tmp_path), "A", 1))
        assert prompts(tmp_path) == {1: "A\n", 2: "A\n"}
        for path in tmp_path.glob("*.md"):
            path.unlink()
        await stop(await ask(model(tmp_path, concurrency=1), "B", 1, 2))
        assert prompts(tmp_path) == {1: "B\n"}
        (tmp_path / "1.reply.md").write_text("to B")
        (tmp_path / "2.reply.md").write_text("to no prompt")
        await stop(await ask(model(tmp_path), "A", 1))
        assert prompts(tmp_path) == {1: "B\n", 3: "A\n"}

    asyncio.run(main())


def test_half_a_file_is_not_read(tmp_path):
    whole = "\ufeff```\r\né\r\n```\r\n".encode()

    async def main():
        task = await ask(model(tmp_path), "A", 1)
        for part in b"", b" \n", whole[:2], whole[:9], whole[:12], b"<think>Hm", b"<<<<<<< SEARCH\na\n":
            (tmp_path / "1.reply.md").write_bytes(part)
            await polls()
            assert not task.done()
        (tmp_path / "1.reply.md").write_bytes(whole)
        assert await task == ["```\né\n```\n"]

    asyncio.run(main())


def test_a_reply_must_stay_unchanged(tmp_path, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(manual, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    monkeypatch.setitem(manual._QUIET_SECONDS, "none", 5)

    async def main():
        task = await ask(model(tmp_path), "A", 1)
        for text in "a", "ab", "abc":
            (tmp_path / "1.reply.md").write_text(text)
            await polls()
            now[0] += 4
            await polls()
        assert not task.done()
        now[0] += 1
        assert await task == ["abc"]

    asyncio.run(main())


@pytest.mark.skipif(sys.platform != "linux", reason="needs leases")
def test_a_file_that_is_open_for_writing_is_not_read(tmp_path):
    async def main():
        task = await ask(model(tmp_path), "A", 1)
        with (tmp_path / "1.reply.md").open("w") as file:
            print("one", file=file, flush=True)
            await polls()
            print("two", file=file)
        assert await task == ["one\ntwo\n"]

    asyncio.run(main())


def test_a_system_message_is_in_the_file(tmp_path):
    async def main():
        await stop(await ask(model(tmp_path), Prompt((Message("system", "Be brief."), Message("user", "Hi"))), 1))

    asyncio.run(main())
    assert prompts(tmp_path) == {1: "# System\n\nBe brief.\n\n# User\n\nHi\n"}


def test_a_run_resumes_from_another_directory(tmp_path, monkeypatch):
    queue, done = tmp_path / "queue", threading.Event()

    def answer():
        while not done.wait(0.002):
            for number in prompts(queue):
                if not (reply := queue / f"{number}.reply.md").exists():
                    (queue / "draft").write_text(f"```\n{number}\n```")
                    (queue / "draft").replace(reply)

    (person := threading.Thread(target=answer)).start()
    try:
        monkeypatch.chdir(tmp_path)
        dme_plugin.run(NUMBERS, model="manual/queue", strategy="best-of-n", samples=2, out=tmp_path / "run")
        monkeypatch.chdir(tmp_path / "run")
        assert dme_plugin.resume(tmp_path / "run", samples=3, max_time=60).best.score == 3
    finally:
        done.set()
        person.join()


def test_a_reply_to_a_prompt_from_before_a_hint_is_taken_and_recorded_with_that_prompt(tmp_path):
    queue, out = tmp_path / "queue", tmp_path / "run"
    dme_plugin.run(NUMBERS, model=f"manual/{queue}", strategy="best-of-n", samples=2, max_time=0.3, out=out)
    (queue / "1.reply.md").write_text("```\n7\n```")
    assert dme_plugin.resume(out, hint="Go higher.", max_time=2).best.score == 7
    with dme_plugin.JournalReader(out) as journal:
        assert "Go higher." not in journal.sent(journal.best().prompt)[1].messages[0].content
    assert {number: "Go higher." in text for number, text in prompts(queue).items()} == {1: False, 2: False, 3: True}


def test_what_it_cannot_do_is_refused_before_any_prompt(tmp_path):
    with pytest.raises(NoLogprobs):
        dme_plugin.run(NUMBERS, model=f"manual/{tmp_path}", strategy="dme", out=tmp_path / "run")
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot write prompts in"):
        dme_plugin.run(NUMBERS, model=f"manual/{tmp_path}/file", strategy="best-of-n", out=tmp_path / "run")
    assert not prompts(tmp_path)
