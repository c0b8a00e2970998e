"""Have a language model behind an OpenAI-compatible endpoint answer a review.

export ENDPOINT=http://localhost:8000/v1 ENDPOINT_MODEL=NAME CLASSES=negative,positive  # and ENDPOINT_KEY, if needed
unshortcut review run/ traffic.csv --ask examples/ask_endpoint.py:ask --out review/

The texts are sent to that endpoint.
"""

import json
import os
from urllib.request import Request, urlopen


def ask(texts):
    return [answer(text if isinstance(text, str) else "\n\n".join(text)) for text in texts]


def answer(text):
    task = f"Classify the user's text. Reply with exactly one of these, and nothing else: {os.environ['CLASSES']}"
    messages = [{"role": "system", "content": task}, {"role": "user", "content": text}]
    body = {"model": os.environ["ENDPOINT_MODEL"], "messages": messages}
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {os.environ.get('ENDPOINT_KEY', '')}"}
    request = Request(f"{os.environ['ENDPOINT']}/chat/completions", json.dumps(body).encode(), headers)
    with urlopen(request, timeout=120) as response:
        return json.load(response)["choices"][0]["message"]["content"].strip()
