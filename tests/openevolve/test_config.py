import pytest

from dme_plugin import AgentContext, Candidate, Capabilities, InputError, Propose, Sampling
from dme_plugin.config.build import build
from dme_plugin.config.convert import plain
from dme_plugin.pipelines.openevolve.config import read_config
from dme_plugin.pipelines.openevolve.task import Task, describe
from tests.openevolve.support import KEY, PROGRAM

LLM = "llm:\n  api_base: http://127.0.0.1:9/v1\n  primary_model: one\n"


@pytest.fixture
def translate(tmp_path, monkeypatch):
    for name in "OPENAI_API_BASE", "OPENAI_BASE_URL":
        monkeypatch.delenv(name, raising=False)

    def translate(config, done=0, **settings):
        if isinstance(config, str):
            (tmp_path / "config.yaml").write_bytes(config.encode())
            config = tmp_path / "config.yaml"
        task = Task(PROGRAM, tmp_path / "a.rs", {"file": tmp_path / "e.py"}, *read_config(config), settings=settings)
        return describe(task, done), task.notes

    return translate


def test_keys_get_their_meaning_and_the_rest_are_listed_once(translate):
    text = f"""\
max_iterations: 5
max_iterations: 120
diff_based_evolution: false
allow_rewrites: true
language: null
llm:
  api_base: http://127.0.0.1:9/v1
  api_key: {KEY}
  temperature: 0.7
  top_p: null
  timeout: 90
  models:
    - {{name: big, weight: 3, random_seed: 1}}
    - {{name: null}}
    - {{name: unused, weight: 0}}
    - {{name: small, api_base: "http://127.0.0.1:10/v1", api_key: "${{PATH}}", random_seed: 2}}
database: {{num_islands: 4}}
evaluator: {{parallel_evaluations: 3, memory_limit_mb: 512, evaluator_args: {{n: 2, name: "2"}}}}
prompt:
"""
    spec, notes = translate(text)
    search, evaluator = spec.search, spec.problem.evaluator.options
    assert (search.samples, search.batch, search.chains, search.workers, search.seed) == (120, 12, 1, 3, 42)
    assert (search.temperature, search.top_p, search.max_length) == (0.7, 1, 10_000)
    assert [(m.name, m.weight, m.base_url[0].split(":")[-1], m.options["timeout"]) for m in spec.models] == [
        ("openai/big", 3, "9/v1", 90),
        ("openai/small", 1, "10/v1", 90),
    ]
    assert spec.models[1].options["api_key_env"] == "PATH" and KEY not in str(plain(spec))
    assert (evaluator["suffix"], evaluator["memory"], evaluator["timeout"]) == (".rs", 512, 300)
    assert evaluator["evaluator_args"] == {"n": 2, "name": "2"}
    assert (spec.agent.options["rewrite_probability"], spec.agent.options["enforce_blocks"]) == (1, True)
    assert notes == [
        "These config keys have no meaning under DME: allow_rewrites, database.num_islands, llm.models.random_seed."
    ]
    assert translate("\ufeff" + text.replace("\n", "\r\n"))[0] == spec


@pytest.mark.parametrize(("iterations", "chains", "batch"), [(10, 1, 4), (50, 1, 5), (200, 2, 10), (10_000, 1, 20)])
def test_batches_leave_about_ten_steps(translate, iterations, chains, batch):
    assert translate(f"{LLM}max_iterations: {iterations}\ndme: {{chains: {chains}}}")[0].search.batch == batch


def test_flags_win_over_the_dme_section_which_wins_over_the_config(translate, tmp_path):
    text = f"{LLM}max_iterations: 50\ndme: {{samples: 70, batch: 3, beta: 2, allow: {{read: [data]}}}}"
    spec, _ = translate(text, beta=5)
    assert (spec.search.samples, spec.search.batch, spec.search.beta) == (70, 3, 5)
    assert spec.problem.evaluator.options["allow"]["read"] == [str(tmp_path / "data")]


def test_an_endpoint_flag_is_for_every_model(translate):
    spec, _ = translate(
        f"{LLM}  models: [{{name: a, api_base: 'http://127.0.0.1:8/v1'}}]", base_url="http://127.0.0.1:7"
    )
    assert [model.base_url for model in spec.models] == [("http://127.0.0.1:7",)] * 2


def test_a_model_flag_replaces_the_configs_endpoint_and_key(translate):
    (model,) = translate(f"{LLM}  api_key: ${{NOT_SET_HERE}}\n  secondary_model: two", model="vllm/x")[0].models
    assert (model.name, model.base_url, model.options["api_key_env"]) == ("vllm/x", (), None)


def test_an_endpoint_with_no_model_is_for_the_one_that_a_flag_names(translate):
    (model,) = translate("llm: {api_base: 'http://127.0.0.1:9/v1'}", model="openai/x")[0].models
    assert (model.name, model.base_url) == ("openai/x", ("http://127.0.0.1:9/v1",))
    with pytest.raises(InputError, match="names no model"):
        translate("max_iterations: 9", base_url="http://127.0.0.1:9/v1")


def test_the_budget_counts_the_iterations_of_a_checkpoint(translate):
    assert [translate(LLM, done=100, samples=n)[0].search.samples for n in (130, 50)] == [30, 50]
    with pytest.raises(InputError, match="already has all 100"):
        translate(LLM, done=100, samples=100)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("llm: {primary_model: one}", "llm.api_base: is not set"),
        ("llm: {api_base: 'http://127.0.0.1:9'}", "names no model"),
        ("llm: {model: one}", "write llm.primary_model"),
        ("llm: one", "llm: expected indented"),
        (f"{LLM}  api_key: ${{NOT_SET_HERE}}", "NOT_SET_HERE is not set"),
        (f"{LLM}  provider: claude_code", "llm.provider"),
        (f"{LLM}  temperature: 0", "llm.temperature"),
        (f"{LLM}max_iterations: many", "config.yaml:4: max_iterations: expected a whole number"),
        (f"{LLM}evaluator: {{use_llm_feedback: true}}", "use_llm_feedback"),
        (f"{LLM}prompt: {{template_dir: absent}}", "template_dir"),
        (f"{LLM}dme: {{bacth: 3}}", "config.yaml:4: bacth: unknown key; did you mean 'batch'"),
    ],
)
def test_bad_configs_are_refused_with_the_cause(translate, text, message):
    with pytest.raises(InputError, match=message):
        translate(text)


def test_templates_keep_their_text_and_fields(translate, tmp_path):
    (folder := tmp_path / "templates").mkdir()
    template = (
        '{{{{ x }}}} {{% y "\\ 🙂\n{ask} {fitness_score}\n{metrics}|{artifacts}|{evolution_history}{current_program}'
    )
    (folder / "diff_user.txt").write_text(template)
    (folder / "expert.txt").write_text("You pack {circles}.")
    text = f"{LLM}prompt: {{template_dir: templates, system_message: expert, template_variations: {{ask: [Go, Run]}}}}"
    agent = build("agents", translate(text)[0].agent, AgentContext("task", None, Sampling(9)))
    parent = Candidate("{code}", 0.5, feedback="- a: 1\n\nlog:\nfine")
    system, user = agent.prompt(Propose(1, (parent,)), Capabilities("exact"), 0).messages
    assert system.content == "You pack {circles}."
    assert user.content == '{{ x }} {% y "\\ 🙂\nGo 0.5\n- a: 1|log:\nfine|{code}'
    assert translate(text, agent="default")[0].problem.prompt == "You pack {circles}."
    (folder / "diff_user.txt").write_text("{current_programme}")
    with pytest.raises(InputError, match=r"diff_user\.txt: unknown field .* did you mean 'current_program'"):
        translate(text)


def test_config_objects_read_like_their_files(translate, tmp_path):
    stock = pytest.importorskip("openevolve.config")
    from_file, _ = translate(f"{LLM}  secondary_model: two\n  temperature: 0.9\nmax_iterations: 60")
    from_object, notes = translate(stock.load_config(tmp_path / "config.yaml"))
    assert [(m.name, m.weight, m.base_url) for m in from_object.models] == [
        (m.name, m.weight, m.base_url) for m in from_file.models
    ]
    assert (from_object.search.samples, from_object.search.temperature, notes) == (60, 0.9, [])
    with pytest.raises(InputError, match="no default endpoint"):
        translate(stock.Config(llm=stock.LLMConfig(primary_model="one")))


@pytest.mark.parametrize("agent", ["edit", "default", "tools"])
def test_markers_are_enforced_unless_the_config_says_not(translate, agent):
    def enforced(line, **settings):
        return translate(LLM + line, agent=agent, **settings)[0].agent.options["enforce_blocks"]

    assert enforced("") and not enforced("enforce_evolve_blocks: false")
    assert enforced("enforce_evolve_blocks: false", enforce_blocks=True)


@pytest.mark.parametrize("llm", ["{manual_mode: true}", "{models: [{name: a, manual_mode: true}], api_key: '${NONE}'}"])
def test_manual_mode_is_the_manual_model_and_needs_no_endpoint(translate, tmp_path, llm):
    (model,) = translate(f"llm: {llm}")[0].models
    assert (model.name, model.options) == (
        "manual/manual_tasks_queue",
        {"relative_to": str(tmp_path / "openevolve_output")},
    )
