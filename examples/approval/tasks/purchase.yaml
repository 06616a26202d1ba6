name: purchase
description: Get a purchase approved.
parameters:
  item:
    type: string
    description: What to buy.
    required: true
  euros:
    type: integer
    description: What it costs.
    required: true
prompt: We need {{ item.value }}, for {{ euros.value }} euros.
