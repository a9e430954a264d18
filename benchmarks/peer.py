"""lm-evaluation-harness on the same requests."""

import logging
from collections.abc import Sequence
from typing import Any

from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM

from bt.backends.base import Backend
from bt.schema import GenerateRequest, ScoreRequest

logging.getLogger("lm_eval").setLevel(logging.ERROR)


class Peer:
    def __init__(self, model: Any, tokenizer: Any, backend: Backend, batch_size: int) -> None:
        self.lm = HFLM(pretrained=model, tokenizer=tokenizer, batch_size=batch_size)
        self.render = backend.render

    def score(self, requests: Sequence[ScoreRequest]) -> list[float]:
        pairs = [(self.render(r.prompt), more) for r in requests for more in r.continuations]
        instances = [Instance("loglikelihood", {}, pair, at) for at, pair in enumerate(pairs)]
        return [score for score, _ in self.lm.loglikelihood(instances, disable_tqdm=True)]

    def generate(self, requests: Sequence[GenerateRequest]) -> list[str]:
        """Stops at the first line break, which is no later than we do."""
        instances = []
        for at, request in enumerate(requests):
            settings: dict[str, object] = {"until": ["\n"], "max_gen_toks": request.max_tokens}
            if request.temperature:
                sampling = {"temperature": request.temperature, "top_p": request.top_p, "top_k": 0}
                settings |= {"do_sample": True, **sampling}
            instances.append(
                Instance("generate_until", {}, (self.render(request.prompt), settings), at)
            )
        return list(self.lm.generate_until(instances, disable_tqdm=True))
