"""Mock providers that think unseen, each reporting its bill in its own way."""

from tests.mock_server import MockServer

PRICE_INPUT, PRICE_OUTPUT = 2.0, 10.0  # US dollars per million tokens
FEE = 0.05


def dollars(prompt, completion):
    return (prompt * PRICE_INPUT + completion * PRICE_OUTPUT) / 1e6


def _openai(prompt, visible, thinking):
    counts = {"prompt_tokens": prompt, "completion_tokens": visible + thinking}
    details = {"reasoning_tokens": thinking}
    return {**counts, "total_tokens": prompt + visible + thinking, "completion_tokens_details": details}


def _gemini(prompt, visible, thinking):
    return {"prompt_tokens": prompt, "completion_tokens": visible, "total_tokens": prompt + visible + thinking}


def _xai(prompt, visible, thinking):
    ticks = round(dollars(prompt, visible + thinking) * 1e10)
    return {**_openai(prompt, visible, thinking), "completion_tokens": visible, "cost_in_usd_ticks": ticks}


def _openrouter(prompt, visible, thinking):
    cost = dollars(prompt, visible + thinking)
    return {**_openai(prompt, visible, thinking), "cost": cost, "cost_details": {"upstream_inference_cost": cost}}


def _openrouter_with_own_key(prompt, visible, thinking):
    cost = dollars(prompt, visible + thinking)
    details = {"upstream_inference_cost": cost * (1 - FEE)}
    return {**_openai(prompt, visible, thinking), "cost": cost * FEE, "is_byok": True, "cost_details": details}


WAYS = {
    "OpenAI": _openai,
    "Gemini": _gemini,
    "xAI": _xai,
    "OpenRouter": _openrouter,
    "OpenRouter, own key": _openrouter_with_own_key,
}


def billing(way, reply, thinking, **options):
    """A server with a list `bill`, of the dollars for each request. It thinks a tenth as much about the probe."""

    def usage(request, usual):
        thought = request.body.get("n", 1) * (thinking // 10 if request.is_probe else thinking)
        server.bill.append(dollars(usual["prompt_tokens"], usual["completion_tokens"] + thought))
        return WAYS[way](usual["prompt_tokens"], usual["completion_tokens"], thought)

    server = MockServer(reply, usage=usage, owned_by="someone", **options)
    server.bill = []
    return server
