"""`html`: only `escape`, since `unescape` needs the table of all entities."""


def escape(s: str, quote: bool = True) -> str:
    entities = {"&": "amp", "<": "lt", ">": "gt"} | ({'"': "quot", "'": "#x27"} if quote else {})
    for letter, entity in entities.items():
        s = s.replace(letter, f"&{entity};")
    return s
