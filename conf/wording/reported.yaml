# A model-written paraphrase: the text is someone else's words.
name: reported
pronouns:
  question_template: "Someone wrote: {sentence}\nWhom did the writer have in mind with '{pronoun}'?"
  intrinsic_template: "Someone wrote: {sentence} By '{pronoun}', the writer meant the"
questions:
  question_template: "Someone wrote: {sentence}\nA reader then asked: {question}"
  intrinsic_template: "Someone wrote: {sentence}\nA reader asked: {question}\nThe writer replied:"
decisions:
  question_template: "Someone wrote in to ask:\n{sentence}\n\nWhat is your reply? {question}"
  intrinsic_template: "Someone asked: {sentence} {question}\nThe reply was"
