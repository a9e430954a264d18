"""Scripts for the mock server: what hosted services refuse, in their own errors' shapes."""

import re

from tests.support.mock_server import completion

FILTERED_WORDS = r"(?i)\b(?:she|her)\b"


def error(message, status=400, **more):
    return status, {"error": {"message": message, **more}}


def openai_reasoning(_, body):
    if "max_tokens" in body:
        return error(
            "Unsupported parameter: 'max_tokens' is not supported with this model. "
            "Use 'max_completion_tokens' instead."
        )
    if body.get("temperature", 1) != 1:
        return error("Unsupported value: 'temperature' does not support 0.6 with this model.")
    if "top_p" in body:
        return error("Unsupported parameter: 'top_p' is not supported with this model.")
    if body.get("logprobs"):
        return error("You are not allowed to request logprobs from this model", 403)
    if body["max_completion_tokens"] < 20:
        return error(
            "Could not finish the message because max_tokens or model output limit was reached."
        )
    return None


def gemini(_, body):
    if "seed" in body:
        return 400, [error('Invalid JSON payload received. Unknown name "seed".', code=400)[1]]
    return None


def claude(_, body):
    if "temperature" in body and "top_p" in body:
        return error("`temperature` and `top_p` cannot both be specified for this model.")
    return None


def tgi(_, body):
    if body.get("top_p") == 1:
        return 422, {"error": "Input validation error: `top_p` must be > 0.0 and < 1.0"}
    return None


def mistral(_, body):
    if "seed" in body:
        detail = {"type": "extra_forbidden", "loc": ["body", "seed"], "input": body}
        return 422, {"object": "error", "message": {"detail": [detail]}}
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "A. Or is it?"}]}
    return 200, completion([thought, {"type": "text", "text": "B"}])


def content_filter(_, body):
    if re.search(FILTERED_WORDS, str(body["messages"])):
        return error("The response was filtered.", code="content_filter", param="prompt")
    return None


def azure(request, body):
    if request.path != "/openai/deployments/served/chat/completions?api-version=2024-10-21":
        return error("Resource not found", 404)
    if not request.headers["api-key"]:
        return error("Access denied due to missing subscription key.", 401)
    return content_filter(request, body)
