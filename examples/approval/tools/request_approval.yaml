name: request_approval
description: Ask the manager whether a purchase may go ahead.
implementation_path: manager:request_approval
is_interactive: true
parameters:
  item:
    type: string
    description: What to buy.
    required: true
  euros:
    type: integer
    description: What it costs.
    required: true
options:
  respond_with_text: true
