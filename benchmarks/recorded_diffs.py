"""The share of recorded diff replies that the edit agent applies, beside OpenEvolve's, and how the two disagree.

The replies are Gemini 2.5's, from the checkpoints of github.com/inter-co/science-codeevolve (Apache-2.0). No program
is run, and no class that a checkpoint names is loaded.

    python benchmarks/recorded_diffs.py CHECKOUT [--examples FOLDER]
"""

import argparse
import ast
import asyncio
import pickle
import re
import time
import warnings
from collections import Counter, defaultdict
from functools import reduce
from pathlib import Path

from openevolve.utils.code_utils import apply_diff_blocks, extract_diffs

from dme_plugin import AgentContext, Candidate, Capabilities, Propose, Reply, Sampling
from dme_plugin.agents.edit import EditAgent, EditSettings


class Inert:
    def __init__(self, *arguments, **keywords):
        pass

    def __setstate__(self, state):
        self.__dict__.update(state if isinstance(state, dict) else {})


class Unpickler(pickle.Unpickler):
    def find_class(self, module, name):
        return Inert


def read(checkout):
    """(parent, reply) for the programs that CodeEvolve kept, and for the replies that it could not apply."""
    programs, refused = {}, {}
    for path in sorted(checkout.glob("benchmarks/**/ckpt/*.pkl")):
        with path.open("rb") as file:
            checkpoint = Unpickler(file).load()
        programs |= checkpoint["sol_db"].programs
        for error in checkpoint["evolve_state"]["errors"]:
            if "sol_diff" in error:
                refused[error["sol_diff"]] = error["parent_sol"].code, error["sol_diff"]
    # No parent is recorded for a run's first programs, so it is searched for, among the starts first.
    texts = list(dict.fromkeys(each.code for each in sorted(programs.values(), key=lambda each: bool(each.model_msg))))
    kept = []
    for child in programs.values():
        if child.model_msg:
            parent = programs[child.parent_id].code if child.parent_id else find_parent(child, texts)
            kept.append((parent, child.model_msg))
    return kept, [*refused.values()]


def find_parent(child, texts):
    """A text from which CodeEvolve's rule, the first occurrence of each search, gives the child."""
    found = re.findall(r"<{7}\s*SEARCH(.*?)={7}(.*?)>{7}\s*REPLACE", child.model_msg, re.DOTALL)
    hunks, wanted = [(search.strip(), new.strip()) for search, new in found], child.code.split()
    for index, text in enumerate(texts):
        possible = all(search in text for search, _ in hunks)
        if possible and reduce(lambda edited, hunk: edited.replace(*hunk, 1), hunks, text).split() == wanted:
            texts.insert(0, texts.pop(index))
            return text
    return None


class Recorded:
    capabilities = Capabilities("unavailable")

    def __init__(self, reply):
        self.reply = reply

    async def sample(self, prompt, seeds, sampling):
        yield {0: Reply(self.reply)}


async def ours(agent, parent, reply):
    request = Propose(1, (Candidate(parent, 0.0),))
    prompt = agent.prompt(request, Recorded.capabilities, 0)
    (proposal,) = [each[0] async for each in agent.propose(request, prompt, Recorded(reply), [0])]
    if not proposal.failure:
        return "whole", proposal.text, ""
    kind = "ambiguous" if " places, " in proposal.feedback else proposal.failure
    return f"rejected ({kind})", None, proposal.feedback


def theirs(parent, reply):
    try:
        hunks = extract_diffs(reply)
    except ValueError:
        return "rejected", None
    child, applied = apply_diff_blocks(parent, hunks)
    if not applied or child == parent:
        return "rejected", None
    return "whole" if applied == len(hunks) else "in part", child


def parses(program):
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(program)
    except (SyntaxError, ValueError):
        return False
    return True


def lines(program):
    return [line.rstrip() for line in program.split("\n") if line.strip()]


async def compare(title, cases, examples):
    agent = EditAgent(EditSettings(), AgentContext("", None, Sampling(1)))
    kinds, totals, seconds = defaultdict(Counter), Counter(), 0.0
    for number, (parent, reply) in enumerate(cases):
        began = time.process_time()
        verdict, child, feedback = await ours(agent, parent, reply)
        seconds += time.process_time() - began
        their_verdict, their_child = theirs(parent, reply)
        totals.update([f"dme-plugin applies {verdict}", f"OpenEvolve applies {their_verdict}"])
        differs = verdict == their_verdict == "whole" and lines(child) != lines(their_child)
        kind = verdict, their_verdict + ", another child" * differs
        kinds[kind].update(n=1, ours=bool(child and parses(child)), theirs=bool(their_child and parses(their_child)))
        if examples and kind != ("whole", "whole"):
            folder = examples / title.split()[0] / re.sub(r"\W+", "-", " ".join(kind))
            folder.mkdir(parents=True, exist_ok=True)
            for name, text in {"parent": parent, "reply": reply, "ours": child or feedback}.items():
                (folder / f"{number}.{name}").write_text(text)
    print(f"\n{title}: {len(cases):,} replies, {1000 * seconds / len(cases):.1f} ms of CPU each")
    for name in "dme-plugin applies whole", "OpenEvolve applies whole", "OpenEvolve applies in part":
        print(f"  {name:28}{totals[name]:6,}{totals[name] / len(cases):8.2%}")
    print(f"  {'dme-plugin':28}{'OpenEvolve':24}replies   valid Python: ours, theirs")
    for (verdict, their_verdict), count in sorted(kinds.items(), key=lambda item: -item[1]["n"]):
        print(f"  {verdict:28}{their_verdict:24}{count['n']:7,}{count['ours']:21,}{count['theirs']:8,}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--examples", type=Path, help="where to write each reply that is not plainly applied")
    arguments = parser.parse_args()
    kept, refused = read(arguments.checkout)
    known = [case for case in kept if case[0]]
    print(f"Of {len(kept):,} programs, {len(kept) - len(known):,} are left out, as their parent is unknown")
    asyncio.run(compare("Kept by CodeEvolve", known, arguments.examples))
    asyncio.run(compare("Refused by CodeEvolve", refused, arguments.examples))


if __name__ == "__main__":
    main()
