name: executor
description: Carries out a plan.
instructions: Carry out the next step of the plan with do_step, one step at a time.
tools: [do_step]
