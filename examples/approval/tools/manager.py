from kvist.hugin import AskHuman, Stack, ToolResponse


def request_approval(item: str, euros: int, stack: Stack) -> ToolResponse:
    ask = AskHuman(
        stack=stack,
        question=f"May we buy {item} for {euros} euros?",
        response_template_name="decision",
    )
    return ToolResponse(is_error=False, content={}, response_interaction=ask)
