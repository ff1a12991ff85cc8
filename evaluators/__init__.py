"""The built-in evaluators."""

from dme_plugin import Register, hookimpl


@hookimpl
def register_evaluators(register: Register) -> None:
    register("regex", f"{__name__}.regex:RegexEvaluator")
    register("function", f"{__name__}.function:FunctionEvaluator")
    register("tests", f"{__name__}.tests.evaluator:TestsEvaluator")
    register("openevolve", f"{__name__}.task.openevolve:OpenEvolveEvaluator")
    register("command", f"{__name__}.task.command:CommandEvaluator")


@hookimpl
def register_drawings(register: Register) -> None:
    for order in "first", "second", "third":
        register(f"{order}_autocorrelation", f"{__name__}.drawings:autoconvolution")
    for name in (
        "circle_packing",
        "erdos_min_overlap",
        "heilbronn_triangle",
        "kissing_11d",
        "max_min_distance",
        "regex",
        "sums_differences",
        "uncertainty_inequality",
    ):
        register(name, f"{__name__}.drawings:{name}")
