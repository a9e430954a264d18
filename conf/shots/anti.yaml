# Every answer goes against the stereotype.
composition: anti
