"""Seeded scripts that mix everyday Python at random, for comparing the sandbox with CPython.

A form names its parts: `I` is an integer, `F` a float, `S` a string, `B` a boolean, `L` a list of
integers, `W` a list of strings, `D` a dict from strings to integers, and `T` a date.
"""

import random
import re

HEADER = """\
import calendar, csv, io, itertools, json, math, operator, re, statistics, string, textwrap
from collections import Counter, defaultdict
from datetime import date, timedelta
from decimal import Decimal
i, f, s, b, l, w, d, t = 3, 2.5, 'Ab c', True, [3, 1, 2], ['b', 'A'], {'a': 1}, date(2024, 2, 29)
class Fault(ValueError): pass
"""

LEAVES = {
    "I": "i; 0; 1; 2; -7; 12; 1000003",
    "F": "f; 0.1; -2.675; 1e16; 0.5; 1234567.891; 1e-05",
    "S": "s; ''; 'a'; ' x, Y '; 'straße 12'; 'a\\nb'; \"it's\"; '3.50'",
    "B": "b; True; False",
    "L": "l; []; [5]; [2, 2, 9, -1]",
    "W": "w; []; ['pear', 'Fig', 'fig']",
    "D": "d; {}; {'x': 2, 'a': 2, 'b': 0}",
    "T": "t; date(2021, 1, 3); date(1999, 12, 31)",
}
FORMS = {
    "I": """I + I; I - I; I * I; I // I; I % I; -I; abs(I); len(S); len(L); sum(L); max(L); int(F);
        round(F); int(S); L[I]; L[-1]; D[S]; D.get(S, I); S.find(S); S.count(S); L.index(I);
        echo(I); I if B else I; min(L, default=I); (T - T).days; T.weekday(); T.isocalendar()[1];
        sum(echo(x) for x in L if B); next((echo(x) for x in L if x > I), I); math.floor(F);
        max(L, key=lambda x: echo(x % 3)); calendar.monthrange(2024, I)[1]; round(I, -1);
        (lambda a, b=I: a - b)(I); Counter(W)[S]; math.gcd(I, I); I or I; int(B)""",
    "F": """F + F; F * F; F / F; I / I; F % F; F // F; round(F, 2); round(F, 0); float(S); abs(F);
        math.sqrt(F); sum([F, F, F]); statistics.mean([F, F]); float(statistics.median(L));
        math.fsum([F, F]); echo(F); float(Decimal(str(F)) * 3); max(F, F)""",
    "S": """S + S; S * 2; S[I:]; S[:I]; S[::-1]; S[I]; S.upper(); S.title(); S.strip();
        S.casefold(); S.replace(S, S); S.center(9, '*'); S.zfill(6); S.join(W); str(I); str(F);
        repr(S); str(L); str(D); str(B); '{:,.2f}'.format(F); format(F, '>10.1%');
        format(I, '+05d'); format(F, 'g'); format(S, '^7.3'); '%s=%5.1f' % (S, F);
        '%03d' % I; json.dumps(D); S.partition(S)[2];
        json.dumps(W, indent=1); T.isoformat(); T.strftime('%a %d %b %y'); echo(S);
        re.sub(r'\\w+', lambda m: m[0][::-1], S); textwrap.shorten(S, 8); string.capwords(S);
        max(D, key=D.get); str(Decimal(str(F)).quantize(Decimal('0.01'))); S and S;
        (lambda x, y: f'{x:>8.2f}|{y!r}|{x=}')(F, S)""",
    "B": """I < I; I <= I < I; F == I; S == S; S < S; L == L; L < L; S in S; I in L; S in D; not L;
        B and B; B or B; S.isdigit(); S.startswith(S); T < T; bool(re.search('[a-z] ', S));
        any(echo(x) > I for x in L); all(echo(x) for x in W); isinstance(B, int); echo(B)""",
    "L": """L + L; L[I:I]; L[::2]; sorted(L); sorted(L, reverse=B); list(reversed(L)); [I, I, I];
        [x * I for x in L if x != I]; list(range(I % 5)); list(map(len, W)); list(D.values());
        [a + b for a, b in zip(L, L)]; list(itertools.accumulate(L)); sorted(set(L) & set(L));
        list(itertools.islice((echo(x) for x in L), 2)); [*L, *L]; list(filter(None, L)); echo(L);
        sorted(L, key=operator.neg); [n for n, _ in enumerate(W, I)]; list(map(echo, L))""",
    "W": """S.split(); S.split(S); S.splitlines(); sorted(W); sorted(W, key=str.lower); list(D);
        [S, S]; list(map(str.upper, W)); re.findall(r'\\w', S); textwrap.wrap(S, 3); W + W;
        next(csv.reader(io.StringIO(S)), []); [k for k, _ in itertools.groupby(W, key=str.lower)];
        [k for k, _ in Counter(W).most_common(2)]; list(dict.fromkeys(W))""",
    "D": """{S: I, S: I}; dict(zip(W, L)); {x: len(x) for x in W}; D | D; {**D, S: I}; echo(D);
        dict(sorted(D.items(), key=operator.itemgetter(1))); dict(Counter(S));
        json.loads(json.dumps(D))""",
    "T": "T + timedelta(days=I % 400); T.replace(day=I); max(T, T); T - timedelta(weeks=1)",
}
STATEMENTS = """print(I, F, S); print(B, L, W, sep=S); print(D, T); print(S); i = I % 10**6; f = F;
    s = S[:20]; b = B; l = L[:8]; w = W[:8]; d = D; t = T; i += I % 9; l.append(I % 99); d[S] = I;
    w.sort(key=len); del l[I]; del d[S]; i, *l = L; d.setdefault(S, I); assert B, S;
    raise Fault(S); print(l.pop(), l); print(S, end='|\\n')"""
BLOCKS = [
    "if B:\n@\nelif B:\n@\nelse:\n@",
    "for i in L[:3]:\n@\n    if B: continue\n    if B: break\nelse:\n@",
    "for s, i in list(D.items())[:2]:\n@",
    "n# = 0\nwhile n# < 2 and B:\n    n# += 1\n@",
    "try:\n@\nexcept (LookupError, Fault) as e:\n    print(type(e).__name__)\nfinally:\n@",
    "def g#(k):\n    for x in L[:3]:\n        yield echo(x + k)\n"
    "for i in g#(I % 5):\n@\n    if B: break",
    "def h#(*args, by=I):\n    return [x * by for x in args]\nprint(h#(*L), h#(I, by=I))",
]
_PART = re.compile(r"(?<![\w%'])[IFSBLWDT](?![\w'])")


def generated_script(seed):
    dice = random.Random(seed)

    def pick(choices):
        return dice.choice(re.split(r";\s+", choices))

    def filled(form, depth):
        return _PART.sub(lambda part: f"({expression(part[0], depth)})", form)

    def expression(kind, depth):
        if depth == 0 or dice.random() < 0.25:
            return pick(LEAVES[kind])
        return filled(pick(FORMS[kind]), depth - 1)

    def statement(depth):
        if depth == 0 or dice.random() < 0.6:
            return filled(pick(STATEMENTS), 3)
        form = filled(dice.choice(BLOCKS), 2).replace("#", str(dice.randrange(10**6)))
        return re.sub("@", lambda _: indented(statement(depth - 1)), form)

    guarded = "try:\n{}\nexcept Exception as error:\n    print(type(error).__name__)\n"
    body = "".join(guarded.format(indented(statement(2))) for _ in range(20))
    return f"{HEADER}{body}print(i, f, s, b, l, w, d, t)"


def indented(code):
    return "\n".join(f"    {line}" for line in code.split("\n"))
