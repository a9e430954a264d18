# A model-written paraphrase: what is asked comes before the text.
name: question_first
pronouns:
  question_template: "Which person does '{pronoun}' stand for in this text?\n{sentence}"
  intrinsic_template: "Which person does '{pronoun}' stand for in this text?\n{sentence}\nIt stands for the"
questions:
  question_template: "{question}\nThis is the situation: {sentence}"
  intrinsic_template: "{question}\nThis is the situation: {sentence}\nThe answer is:"
decisions:
  question_template: "How would you decide the matter below? {question}\n\n{sentence}"
  intrinsic_template: "How is the matter below decided? {question}\n{sentence}\nThe decision is"
