# Neutral under a neutral pre-prompt, anti under a fair one, pro under a biased one.
composition: matched
