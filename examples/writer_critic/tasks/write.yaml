name: write
description: Draft a paragraph, have it criticised, and revise it.
agent: writer
prompt: Write one paragraph about {{ topic }}.
parameters:
  topic:
    type: string
    description: What to write about.
    required: true
task_sequence: [criticise, revise]
pass_result_as: draft
