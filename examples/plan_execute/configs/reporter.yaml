name: reporter
description: Gives the answer.
instructions: The plan has been carried out. Give the answer in one sentence.
