name: revise
description: Rewrite the draft that is earlier in the conversation.
chain_config: writer
prompt: |
  Rewrite your draft so that it meets this criticism:

  {{ critique }}
parameters:
  critique:
    type: string
    description: What the critic said.
