"""An OpenAI-compatible server on loopback, which answers as vLLM documents and can misbehave."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

BOS = 1


def completion(content, ending="stop", top=None, **more):
    """`top` gives the first token's alternatives, with their log-probabilities."""
    listed = [{"token": token, "logprob": value} for token, value in (top or {}).items()]
    logprobs = {"content": [{"top_logprobs": listed}]} if top else None
    message = {"role": "assistant", "content": content, **more}
    return {"choices": [{"message": message, "finish_reason": ending, "logprobs": logprobs}]}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        listed = {"data": [{"id": "served", "owned_by": self.server.dialect}]}
        self.send(*(self.server.listing or (200, listed)))

    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            server.seen.append((time.monotonic(), self.path, body, self.headers["Authorization"]))
            fault = server.faults.pop(0) if server.faults else None
            server.active += 1
            server.most_active = max(server.most_active, server.active)
        time.sleep(2 if fault == "hang" else server.delay)
        with server.lock:
            server.active -= 1
        if isinstance(fault, int):
            self.send(fault, {"error": {"message": f"no, {self.headers['Authorization']}"}})
        elif scripted := server.script(self, body):
            self.send(*scripted)
        else:
            self.send(200, {"choices": []} if fault == "no choices" else self.answer(body, fault))

    def answer(self, body, fault):
        """A token is a character, and its log-probability is minus a hundredth of its code."""
        if self.path == "/tokenize":
            turns = [f"<{turn['role']}>{turn['content']}" for turn in body.get("messages", [])]
            opening = "<assistant>" if turns and body.get("add_generation_prompt", True) else ""
            return {"tokens": [BOS, *map(ord, body.get("prompt", "".join(turns)) + opening)]}
        if self.path == "/v1/completions":
            echoed = [None, *(-token / 100 for token in body["prompt"][1:])] * self.server.echoes
            return {"choices": [{"logprobs": {"token_logprobs": [*echoed, -7.0]}}]}
        tokens = sum(len(message["content"].split()) for message in body["messages"])
        text, ending = "" if fault == "empty" else "B", "length" if fault == "long" else "stop"
        top = self.server.top if body.get("logprobs") else None
        usage = {"prompt_tokens": min(tokens, self.server.context)}
        return completion(text, ending, top) | {"usage": usage}

    def send(self, status, payload, headers=None):
        """Bytes are sent as they are, and so is each piece that an iterator gives."""
        if isinstance(payload, dict | list):
            payload = json.dumps(payload).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            if headers is None and status == 429:
                headers = {"Retry-After": "1"}
            for header in (headers or {}).items():
                self.send_header(*header)
            self.end_headers()
            for piece in [payload] if isinstance(payload, bytes) else payload:
                self.wfile.write(piece)


@contextmanager
def serving(handler=Handler):
    """`script(request, body)` and `listing` may give a status and payload in place of the usual."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    vars(server).update(
        dialect="vllm", echoes=True, context=10**6, delay=0, faults=[], seen=[], active=0,
        most_active=0, lock=threading.Lock(), url=f"http://127.0.0.1:{server.server_port}",
        script=lambda *_: None, listing=None, top={"B": -0.2, "A": -2.0, "C": -4.0},
    )  # fmt: skip
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()
