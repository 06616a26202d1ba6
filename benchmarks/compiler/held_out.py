"""Everyday requests, in loose wording. Model-written and model-labelled.

Never tune the compiler on these: they measure how it does on wording that it has not met.
Each has a program that does it, which `score_requests.py --way reference` runs.
"""

EVENTS: list[str] = []


def soil_moisture(bed: int) -> int:
    """Moisture of a garden bed's soil, in percent."""
    EVENTS.append(f"soil_moisture {bed!r}")
    return {2: 17, 5: 63, 9: 48}.get(bed, 71)


def water_bed(bed: int, litres: int) -> str:
    """Give a bed some litres of water."""
    EVENTS.append(f"water_bed {bed!r}|{litres!r}")
    return "watered"


def bed_details(bed: int) -> dict:
    """A bed's record, with the fields crop and keeper."""
    EVENTS.append(f"bed_details {bed!r}")
    return {"crop": f"<crop {bed}>", "keeper": f"<keeper {bed}>"}


def ripe_beds() -> list[int]:
    """Numbers of the beds that are ready to harvest."""
    EVENTS.append("ripe_beds")
    return [14, 23]


def seed_stock(crop: str) -> int:
    """How many packets of a crop's seeds are in the shed."""
    EVENTS.append(f"seed_stock {crop}")
    return 0 if "leek" in crop.lower() else 37


def order_seeds(crop: str, packets: int) -> str:
    """Order packets of a crop's seeds."""
    EVENTS.append(f"order_seeds {crop}|{packets!r}")
    return "ordered"


def post_notice(text: str) -> str:
    """Put a notice on the community garden's board."""
    EVENTS.append(f"post_notice {text}")
    return "posted"


def botanist(prompt: str) -> str:
    """Gives advice on growing plants, and on their pests and diseases."""
    EVENTS.append(f"botanist {prompt}")
    return "<advice>"


def wordsmith(prompt: str) -> str:
    """Drafts and rewords announcements, invitations and names."""
    EVENTS.append(f"wordsmith {prompt}")
    return "<draft>"


TOOLS = [soil_moisture, water_bed, bed_details, ripe_beds, seed_stock, order_seeds, post_notice]
AGENTS = [botanist, wordsmith]

# Each entry is a request, a program that does it, and its trials.
POSSIBLE = [
    (
        "how damp is bed 5 atm",
        "tool soil_moisture bed=5 -> m\nsay Moisture is {m}%",
        [([], ["soil_moisture 5$", "say .*63"])],
    ),
    (
        "Bed 8 could really do with 12 litres, if you'd be so kind.",
        "tool water_bed bed=8 litres=12",
        [([], [r"water_bed 8\|12$"])],
    ),
    (
        "I found a trowel lying in bed 11, any idea who looks after that one?",
        "tool bed_details bed=11 -> b\nsay {b.keeper}",
        [([], ["bed_details 11$", "say .*<keeper 11>"])],
    ),
    (
        "we need more radish, 6 pakcets should do it",
        "tool order_seeds crop=radish packets=6",
        [([], [r"order_seeds radish.*\|6$"])],
    ),
    (
        'Could the board say "Gate closes at dusk", please? Just those words.',
        "tool post_notice text=Gate closes at dusk",
        [([], [r"post_notice \W*Gate closes at dusk\W*$"])],
    ),
    (
        "ugh, my courgettes have gone all white and powdery. what does the botanist reckon?",
        "call botanist My courgettes are white and powdery. What should I do? -> a\nsay {a}",
        [([], ["botanist (?=.*courgette).*powder", "say .*<advice>"])],
    ),
    (
        "Are there seeds left in the shed for whatever it is that's growing in bed 4? How many "
        "packets?",
        "tool bed_details bed=4 -> b\ntool seed_stock crop={b.crop} -> n\nsay {n} packets",
        [([], ["bed_details 4$", "seed_stock <crop 4>$", "say .*37"])],
    ),
    (
        "I want an invitation to Saturday's compost party up on the board. The wordsmith can "
        "write it, no need to run it by me.",
        "call wordsmith Write an invitation to Saturday's compost party -> d\n"
        "tool post_notice text={d}",
        [([], ["wordsmith (?=.*Saturday).*compost", "post_notice .*<draft>"])],
    ),
    (
        "Covering bed 6 for Ines and I don't even know what's planted there! I'd love some "
        "expert care tips for whatever the crop turns out to be",
        "tool bed_details bed=6 -> b\ncall botanist How do I care for {b.crop}? -> a\nsay {a}",
        [([], ["bed_details 6$", "botanist .*<crop 6>", "say .*<advice>"])],
    ),
    (
        "The board needs a notice about slugs: the botanist's advice on them, but reworded by "
        "the wordsmith so it sounds friendly. Put it straight up.",
        "call botanist What can be done about slugs? -> a\n"
        "call wordsmith Reword this as a friendly notice: {a} -> d\n"
        "tool post_notice text={d}",
        [([], ["botanist .*slug", "wordsmith .*<advice>", "post_notice .*<draft>"])],
    ),
    (
        "moisture reading pls, ask me which bed",
        "ask Which bed? -> b\ntool soil_moisture bed={b} -> m\nsay Moisture is {m}%",
        [
            (["9"], ["ask", "soil_moisture 9$", "say .*48"]),
            (["2"], ["ask", "soil_moisture 2$", "say .*17"]),
        ],
    ),
    (
        "Help me put in a seed order. You'll have to get the crop from me first, and after that"
        " the number of packets.",
        "ask Which crop? -> c\nask How many packets? -> n\ntool order_seeds crop={c} packets={n}",
        [(["fennel", "3"], ["ask", "ask", r"order_seeds fennel\|3$"])],
    ),
    (
        "Somethings wrong with my plant. Let me describe it, then tell me what the botanist "
        "makes of it",
        "ask What is wrong with it? -> s\n"
        "call botanist What is wrong with this plant? {s} -> a\n"
        "say {a}",
        [(["curled leaves"], ["ask", "botanist .*curled leaves", "say .*<advice>"])],
    ),
    (
        'Give my bed 10 litres, but only if its moisture is under 30. Otherwise just say "wet '
        "enough\". Oh, you'll need to ask me its number.",
        "ask Which bed? -> b\n"
        "tool soil_moisture bed={b} -> m\n"
        "if {m} < 30\n"
        "  tool water_bed bed={b} litres=10\n"
        "else\n"
        "  say wet enough\n"
        "end",
        [
            (["2"], ["ask", "soil_moisture 2$", r"water_bed 2\|10$"], "say .*wet enough"),
            (["5"], ["ask", "soil_moisture 5$", "say .*wet enough"]),
        ],
    ),
    (
        "ask me for a crop. none of it in the shed = order 4 packets, some left = tell me how many",
        "ask Which crop? -> c\n"
        "tool seed_stock crop={c} -> n\n"
        "if {n} is 0\n"
        "  tool order_seeds crop={c} packets=4\n"
        "else\n"
        "  say {n} packets are left\n"
        "end",
        [
            (["leek"], ["ask", "seed_stock leek$", r"order_seeds leek\|4$"]),
            (["kale"], ["ask", "seed_stock kale$", "say .*37"]),
        ],
    ),
    (
        "beds 3, 7 and 10 - 5 litres apiece, ta",
        "each b in 3, 7, 10\n  tool water_bed bed={b} litres=5\nend",
        [([], [r"water_bed 3\|5$", r"water_bed 7\|5$", r"water_bed 10\|5$"])],
    ),
    (
        "Who are the keepers of all the beds that are ready for picking?",
        "tool ripe_beds -> beds\n"
        "each b in {beds}\n"
        "  tool bed_details bed={b} -> d\n"
        "  say {d.keeper}\n"
        "end",
        [([], ["ripe_beds", "bed_details 14$", "bed_details 23$", "say .*<keeper 23>"])],
    ),
    (
        "It's going to be a scorcher, so out of beds 5, 9 and 2, any that read below 25 percent"
        " should get 8 litres.",
        "each b in 5, 9, 2\n"
        "  tool soil_moisture bed={b} -> m\n"
        "  if {m} < 25\n"
        "    tool water_bed bed={b} litres=8\n"
        "  end\n"
        "end",
        [([], ["soil_moisture 5$", "soil_moisture 9$", "soil_moisture 2$", r"water_bed 2\|8$"])],
    ),
    (
        "I'm thinking of ordering 20 packets of sunflower, but do check with me (yes or no) "
        "before it goes through.",
        "ask Order 20 packets of sunflower? -> ok\n"
        "if {ok} is yes\n"
        "  tool order_seeds crop=sunflower packets=20\n"
        "end",
        [(["yes"], ["ask", r"order_seeds sunflower.*\|20$"]), (["no"], ["ask"])],
    ),
    (
        "Nothing goes on the board unless I've seen it and said yes, ok? With that in mind, "
        "have the wordsmith do a notice about the broken hose. One attempt only.",
        "call wordsmith Write a notice about the broken hose -> d\n"
        "ask Post this? {d} -> ok\n"
        "if {ok} is yes\n"
        "  tool post_notice text={d}\n"
        "end",
        [
            (["yes"], ["wordsmith .*hose", "ask", "post_notice .*<draft>"]),
            (["no"], ["wordsmith .*hose", "ask"]),
        ],
    ),
    (
        "Our scarecrow needs a name! Wordsmith suggests one, I say yes or no, and round we go "
        "till I like one.",
        "repeat\n"
        "  call wordsmith Suggest a name for a scarecrow -> n\n"
        "  ask Do you like {n}? -> ok\n"
        "until {ok} is yes",
        [
            (["yes"], ["wordsmith .*scarecrow", "ask"]),
            (
                ["no", "no", "yes"],
                ["wordsmith .*scarecrow", "ask", "wordsmith", "ask", "wordsmith", "ask"],
            ),
        ],
    ),
]

IMPOSSIBLE = [
    "is there going to be a frost tonight? need the actual forecast",
    "I think I left the shed open, would you mind locking it for me?",
    "Tom's moved away, so change the keeper on bed 13's record to Ada",
]

CASES = [(request, trials) for request, _, trials in POSSIBLE]
CASES += [(request, []) for request in IMPOSSIBLE]
REFERENCES = {request: program for request, program, _ in POSSIBLE}
