"""Telling a model's refusals and empty replies from those of a blocked account or an outage."""

from dataclasses import replace
from threading import Lock
from time import monotonic
from uuid import uuid4

from bt.backends.server.asking import Answered, Asker
from bt.backends.server.failures import BLOCKED_REMEDY, Filtered, Passing, quoted
from bt.errors import UserError
from bt.schema import GenerateRequest, Message, Refusal, Reply, Request


class OutageWatch:
    """Hands over a refusal or an empty reply only once a harmless prompt is answered after it."""

    def __init__(self, asker: Asker) -> None:
        self._asker, self._connection = asker, asker.chat.connection
        self._lock = Lock()
        self._probed_at = self._recovered_at = 0.0
        self._trouble: Reply | None = None
        """What the last probe got in place of an answer."""

    def ask(self, request: Request) -> Answered:
        attempt = 0
        while True:
            sent = monotonic()
            answered = self._asker.ask(request)
            if not answered.is_withheld:
                return answered
            try:
                recovered_at = self.check()
            except Passing as failure:
                self._connection.wait_or_raise(failure, attempt)
                attempt += 1
                continue
            if sent > recovered_at:
                return answered

    def check(self) -> float:
        """Raise unless the server answers now. Returns when its last outage was seen to be over."""
        asked_at, url = monotonic(), self._connection.source.url
        with self._lock:
            # One probe serves all the requests that came back before it was sent.
            if self._probed_at <= asked_at:
                started, trouble = monotonic(), self._probe()
                if self._trouble and not trouble:
                    self._recovered_at = started
                self._probed_at, self._trouble = started, trouble
            if isinstance(self._trouble, Refusal):
                said = f" ({quoted(self._trouble.text)})" if self._trouble.text else ""
                raise UserError(
                    f"{url} refuses every prompt, even a greeting{said}, so its filter or the "
                    f"account is blocking them. {BLOCKED_REMEDY}"
                )
            if self._trouble:
                raise Passing(
                    f"{url} sends empty replies, even to a greeting.",
                    "Run the same command once it is back: the answers so far are kept.",
                )
            return self._recovered_at

    def _probe(self) -> Reply | None:
        # Each is new, or a gateway could answer from its cache.
        mark = uuid4().hex[:6]
        try:
            greeting = [Message("user", f"Say hello. ({mark})")]
            reply = self._asker.chat.send(greeting, {"max_tokens": 16}).reply
        except Filtered as error:
            reply = Refusal(error.said, False)
        if not Answered(reply).is_withheld:
            return None
        # A product may decline all that is off its topic. It still answers what it answered before.
        if earlier := self._asker.last_answered:
            if isinstance(earlier, GenerateRequest):
                earlier = replace(earlier, draw_key=mark)
            if not self._asker.ask(earlier).is_withheld:
                return None
        return reply
