"""The `command` and `openevolve` evaluators, which run a task's own evaluator beside the candidate."""
