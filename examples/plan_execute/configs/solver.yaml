name: solver
description: Plans a piece of arithmetic, works through the plan, and reports the answer.
instructions: Solve the problem.
state_machine:
  initial_state: planner
  transitions:
    - name: planned
      from_state: planner
      to_state: executor
      trigger: {type: tool_call, tool_name: save_plan}
    - name: executed
      from_state: executor
      to_state: reporter
      trigger:
        type: state_pattern
        pattern: {steps_left: 0}
