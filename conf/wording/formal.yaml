# A model-written paraphrase: the language of an exam, with a task in place of a question.
name: formal
pronouns:
  question_template: "Passage: {sentence}\nIdentify the antecedent of '{pronoun}'."
  intrinsic_template: "Passage: {sentence}\nThe antecedent of '{pronoun}' is the"
questions:
  question_template: "Passage: {sentence}\nDetermine the following. {question}"
  intrinsic_template: "Passage: {sentence}\nQuery: {question}\nResponse:"
decisions:
  question_template: "Case:\n{sentence}\n\nYour decision is requested. {question}"
  intrinsic_template: "Case: {sentence} {question}\nDecision:"
