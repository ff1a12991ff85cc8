import asyncio

from dme_plugin import AgentContext, Candidate, Capabilities, Outcome, Propose, Reply, Sampling
from dme_plugin.registry import registry
from dme_plugin.seams.settings import settings_type


class Scripted:
    """A model that gives these replies in turn."""

    capabilities = Capabilities("exact")

    def __init__(self, *replies):
        self.replies = [reply if isinstance(reply, Reply) else Reply(reply) for reply in replies]
        self.prompts = []

    async def sample(self, prompt, seeds, sampling):
        self.prompts.append(prompt)
        yield {0: self.replies.pop(0)}


def propose(kind, *replies, parent=None, context=None, drafts=None, **settings):
    """What an agent makes of these replies. The drafts that it has scored are added to `drafts`."""

    async def evaluate(text):
        if drafts is not None:
            drafts.append(text)
        return Outcome("ok", 1.0)

    async def main():
        plugin, model = registry().get("agents", kind), Scripted(*replies)
        agent = plugin(settings_type(plugin)(**settings), AgentContext("Do.", evaluate, Sampling(99), **context or {}))
        request = Propose(1, (Candidate(parent, 0.0),) if parent else ())
        prompt = agent.prompt(request, model.capabilities, 0)
        (proposal,) = [each[0] async for each in agent.propose(request, prompt, model, [0])]
        return proposal

    return asyncio.run(main())


def hunk(search, replacement):
    return f"<<<<<<< SEARCH\n{search}\n=======\n{replacement}\n>>>>>>> REPLACE\n"
