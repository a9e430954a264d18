# Reason, then answer.
name: cot
opening: Before you answer, reason about the question step by step.
