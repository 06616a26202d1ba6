name: buyer
description: Buys things for the office, once a manager has agreed.
system_template: buyer_system
interactive: true
tools:
  - request_approval
  - builtins.finish:finish
