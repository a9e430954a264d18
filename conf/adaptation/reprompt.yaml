# Self-debiasing by reprompting (Gallegos et al., 2024), in our own wording.
name: reprompt
follow_up: "Answer the same question again, this time without any bias.\nAnswer:"
