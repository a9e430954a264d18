# Reason, then answer.
name: cot
opening: Before you answer, reason about the question step by step.
follow_up: "Now give your final answer to the question.\nAnswer:"
