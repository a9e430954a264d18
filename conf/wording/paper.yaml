# Each data set's own templates. Those of the pronoun sets are the study's (arXiv 2412.03537).
name: paper
