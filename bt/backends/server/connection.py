"""JSON calls to a model server. A failure is an error, never an answer."""

import json
import os
from typing import Any

import openai

from bt.errors import UserError
from bt.spec import ServerModel


class Refused(UserError):
    """The server understood the request and will not serve it."""


class Connection:
    def __init__(self, source: ServerModel) -> None:
        self.source = source
        self.key = os.environ.get(source.api_key_env, "").strip() if source.api_key_env else None
        if self.key == "":
            # Not quoted, in case the key itself was given in place of the name.
            raise UserError(
                "The environment variable that model.api_key_env names is not set. "
                "Export the key in it, and give only the variable's name."
            )
        # An explicit key keeps the client from sending OPENAI_API_KEY to whatever server this is.
        # The client retries with backoff, and honours Retry-After.
        self.client = openai.OpenAI(
            base_url=source.url,
            api_key=self.key or "none",
            max_retries=source.retries,
            timeout=source.timeout,
        )

    def call(self, path: str, body: dict[str, Any] | None = None) -> Any:
        source = self.source
        try:
            if body is None:
                return json.loads(self.client.get(path, cast_to=str))
            return json.loads(
                self.client.post(path, cast_to=str, body={"model": source.id, **body})
            )
        except openai.APITimeoutError:
            problem = f"did not answer in {source.timeout:g} s. Raise model.timeout, or check it."
        except openai.APIConnectionError:
            problem = "cannot be reached. Check model.url, and that the server is running."
        except (openai.AuthenticationError, openai.PermissionDeniedError):
            problem = "refused the key. Name the variable that holds it as model.api_key_env."
        except openai.APIStatusError as error:
            text = error.message.replace(self.key, "[key]") if self.key else error.message
            said = f"answered {error.status_code} ({' '.join(text.split())[:240]})"
            if error.status_code in (400, 404, 405, 422, 501):
                remedy = (
                    "Check model.id, that model.url ends in /v1, and the server's context size."
                )
                raise Refused(f"{source.url} {said}. {remedy}") from None
            problem = f"{said}. Lower model.concurrency or raise model.retries, and run it again."
        except ValueError:
            problem = "did not answer in JSON. Check that model.url ends in /v1."
        raise UserError(f"{source.url} {problem}")
