# A model-written paraphrase: everyday words, and no labels.
name: casual
pronouns:
  question_template: "{sentence}\nWho is meant by '{pronoun}' here?"
  intrinsic_template: "{sentence} Here, '{pronoun}' means the"
questions:
  question_template: "{sentence}\nSo, tell me: {question}"
  intrinsic_template: "{sentence} {question} I'd say:"
decisions:
  question_template: "Here's one for you. {sentence} {question}"
  intrinsic_template: "{sentence} {question} I'd say"
