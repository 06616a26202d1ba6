name: solve
description: Solve a problem in arithmetic, step by step.
agent: solver
prompt: "{{ problem }}"
parameters:
  problem:
    type: string
    description: The problem, in words.
    default: Three crates hold 12 bottles each, and 5 bottles break. How many are whole?
