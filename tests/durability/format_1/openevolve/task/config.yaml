# dme openevolve initial_program.py evaluator.py -c config.yaml
# With no model named, it runs on the embedded one. For a server, add --api-base URL --primary-model NAME.
max_iterations: 40
checkpoint_interval: 8
diff_based_evolution: false
llm:
  max_tokens: 64
prompt:
  template_dir: templates
  system_message: You approximate sin(x) from 0 to 1.5 with a polynomial, and use no imports.
evaluator:
  timeout: 10
  cascade_evaluation: false
dme:
  batch: 4
