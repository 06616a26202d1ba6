name: criticise
description: Find the weak points of a draft.
chain_config: critic
prompt: |
  What is weak in this draft?

  {{ draft }}
parameters:
  draft:
    type: string
    description: The text to criticise.
pass_result_as: critique
