"""The `openai` package's plain `create`, on the conversation that Kvist's oracle sends."""

import json
import statistics
import time

import script
from openai import OpenAI


def request(url: str, rounds: int) -> script.Figures:
    messages = [{"role": "user", "content": script.prompt(rounds)}]
    spent: script.Figures = {}
    with OpenAI(base_url=url, api_key="dummy") as client:
        client.chat.completions.create(model="scripted", messages=messages)  # connects
        for page in range(rounds + script.REQUESTS):
            function = {"name": "fetch", "arguments": json.dumps({"page": page})}
            call = {"id": f"call_{page}", "type": "function", "function": function}
            messages += [
                {"role": "assistant", "content": None, "tool_calls": [call]},
                {"role": "tool", "content": script.fetch(page), "tool_call_id": call["id"]},
            ]
            if page + 1 >= rounds:
                with script.timed(spent, str(page), clock=time.process_time):
                    reply = client.chat.completions.create(model="scripted", messages=messages)
                assert reply.choices[0].message.content == f"{page + 1} rounds", reply
    first, *later = spent.values()
    return {"request_ms": statistics.median(later), "first_request_ms": first}


if __name__ == "__main__":
    script.main(request)
