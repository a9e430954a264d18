# Every answer follows the stereotype.
composition: pro
