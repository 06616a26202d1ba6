"""`datetime`, `time`, `calendar` and `random` in a script, against CPython."""

import datetime as dt
import random
import time

import pytest
from scripts.against_cpython import (
    NOW,
    assert_agrees,
    assert_calls_agree,
    assert_values_agree,
    in_cpython,
    in_sandbox,
)

DATES = "import datetime as dt\nfrom datetime import date, datetime, time, timedelta, timezone"
FORMATS = [
    *("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%Y%m%d", "%d %B %Y", "%b %d, %Y", "%A %d %b", "%H:%M"),
    *("%I:%M %p", "%I%p", "%Y-%m-%dT%H:%M:%S.%f", "%Y-%m-%d %H:%M:%S%z", "%H%M%S", "%Y %j", "%c"),
    *("%x %X", "%Y %U %w", "%Y-W%W-%a", "%G-W%V-%u", "%d.%m. (%%)", "%H:%M %z %Z", "%j", "%U %u"),
]


def moment(rng):
    zone = dt.timezone(dt.timedelta(minutes=rng.choice([0, 60, -330])))
    start = dt.datetime(rng.randint(1960, 2070), rng.choice([1, 2, 6, 12]), 1, tzinfo=zone)
    return start + dt.timedelta(seconds=rng.uniform(-4, 31) * 86400)


def damaged(rng, text, letters="0123456789 :-+.ZW"):
    for _ in range(rng.choice([0, 1, 1, 2])):
        place = rng.randrange(len(text) + 1)
        text = text[:place] + rng.choice(["", *letters]) + text[place + rng.randint(0, 1) :]
    return text


@pytest.fixture
def in_oslo(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Europe/Oslo")
        time.tzset()
        yield "Europe/Oslo"
    time.tzset()


def test_the_clock_is_the_sessions_in_its_zone():
    code = """
import time
from datetime import UTC, date, datetime
now = datetime.now
print(now(), datetime.today(), date.today(), datetime.utcnow(), now(tz=UTC), sep="|")
print(time.time(), time.monotonic(), time.time_ns(), time.sleep(0.5), time.gmtime().tm_hour)
print(time.strftime("%H:%M %Z"), time.ctime(), time.asctime(), time.localtime()[3], sep="|")
"""
    assert in_sandbox(code, "Asia/Tokyo") == (
        "2023-11-15 07:13:20.250000|2023-11-15 07:13:20.250000|2023-11-15|"
        "2023-11-14 22:13:20.250000|2023-11-14 22:13:20.250000+00:00\n"
        f"{NOW} {NOW} 1700000000250000000 None 22\n"
        "07:13 JST|Wed Nov 15 07:13:20 2023|Wed Nov 15 07:13:20 2023|7\n",
        None,
    )


def test_local_times(in_oslo):
    code = """
import calendar, time
from datetime import datetime
for seconds in 0, 1_720_000_000.5:
    local, moment = time.localtime(seconds), datetime.fromtimestamp(seconds)
    print(local, [local], len(local), local.tm_zone, local.tm_gmtoff, time.mktime(local))
    print(time.strftime("%c %Z %z", local), time.ctime(seconds), time.gmtime(seconds))
    print(moment.astimezone(), moment.timestamp(), time.mktime(moment.timetuple()))
    print(calendar.timegm(local), time.strftime("%F %T", moment.timetuple()))
print(datetime.strptime("10 cest", "%H %Z"), time.struct_time(range(9)))
"""
    assert in_sandbox(code, in_oslo) == in_cpython(code)


def test_dates():
    assert_values_agree(
        DATES,
        [
            "dt.MINYEAR, dt.MAXYEAR, dt.UTC, isinstance(dt.UTC, dt.tzinfo)",
            "[date(2021, 1, 3).isocalendar()], f'{datetime(2024, 12, 30).isocalendar()}'",
            "date(2021, 1, 3).isocalendar().week, date(2021, 1, 3).isocalendar()[:2]",
            "date.fromisocalendar(2020, 53, 7), datetime.fromisocalendar(2021, 1, 1)",
            "date.fromisocalendar(2021, 53, 1)",
            "date.fromisocalendar(2021, 1, 8)",
            "date(2024, 3, 5).timetuple(), date(2024, 3, 5).ctime()",
            "datetime(2024, 3, 5, tzinfo=timezone(timedelta(hours=2))).utctimetuple()",
            "datetime.utcfromtimestamp(1.5), datetime(2024, 3, 5).max",
            "list(map(date.fromisoformat, ['20240305']))",
            "list(map(timedelta.total_seconds, map(timedelta, [0.5])))",
            "date.fromisoformat(None)",
            "datetime.strptime(None, '%Y')",
            "datetime.strptime('1', '%Q')",
            "datetime.strptime('1 1', '%d %d')",
            "datetime.strptime('2020 1', '%G %V')",
            "timedelta('1')",
            "timedelta(float('nan'))",
            "timedelta(1e10)",
            "timedelta(1) / 0.0",
            "timedelta(1) * 'a'",
        ],
    )


def test_scaling_in_place():
    assert_agrees("""
        from datetime import timedelta
        class Task:
            length = timedelta(hours=1)
        task, lengths, one, row = Task(), [timedelta(1)], timedelta(1), [1]
        alias = row
        task.length *= 1.5
        lengths[echo(0)] /= 2.5
        one /= 0.5
        row *= 2
        print(task.length, lengths, one, alias)
    """)


def test_impossible_dates_are_worded_alike():
    cases = [(2023, 2, 29), (2023, 13, 1), (0, 1, 1), (2023, 1, 0), (2023, 1, 1, 24)]
    assert_calls_agree(DATES, "datetime", cases, messages=True)


def test_generated_durations():
    rng = random.Random(1)

    def amount():
        return rng.choice([0, 0, rng.randint(-99, 99), rng.randint(-9, 9) / 2, rng.uniform(-9, 9)])

    cases = [([amount() for _ in range(rng.randint(1, 7))], amount()) for _ in range(500)]
    function = "lambda parts, k: (d := timedelta(*parts), d * k, k * d, k and d / k, str(d))"
    assert_calls_agree(DATES, function, cases)


def test_generated_strptime():
    rng = random.Random(2)
    forms = rng.choices(FORMATS, k=1200)
    cases = [(damaged(rng, moment(rng).strftime(form)), form) for form in forms]
    cases += [("5/3/20", "%d/%m/%Y"), ("29 feb", "%d %b"), ("12 am", "%I %p"), ("1  2", "%d %m")]
    plain = [case for case in cases if "%z" not in case[1]]
    assert_calls_agree(DATES, "datetime.strptime", plain, messages=True)
    assert_calls_agree(DATES, "datetime.strptime", [one for one in cases if one not in plain])
    assert_calls_agree("import time", "lambda *case: time.strptime(*case)[:7]", plain[-400:])


def test_generated_strftime():
    rng = random.Random(3)
    parts = [f"%{key}" for key in [*"aAbBcdDefFGHIjmMpRSTuUVwWxXyYzZ%", "-d", "-m", "-I"]]
    cases = [(moment(rng).isoformat(), " ".join(rng.sample(parts, 6))) for _ in range(150)]
    function = """lambda text, form: [
        (one.strftime(form), f"{one:{form}}")
        for whole in [datetime.fromisoformat(text)] for one in (whole, whole.date(), whole.time())
    ]"""
    assert_calls_agree(DATES, function, cases)


@pytest.mark.parametrize("kind", ["date", "time", "datetime"])
def test_generated_iso_texts(kind):
    rng = random.Random(4)
    days = ["%Y-%m-%d", "%Y%m%d", "%G-W%V-%u"] + ["%GW%V%u", "%G-W%V"] * (kind == "date")
    clocks = ["%H", "%H:%M", "%H%M%S", "%H:%M:%S", "%H:%M:%S.%f", "%H:%M:%S,%f9", "%H:%M:%S.5"]
    cases = []
    for _ in range(500):
        day, clock = rng.choice(days), rng.choice(clocks) + rng.choice(["", "Z", "%z", " +01:00"])
        form = {"date": day, "time": clock, "datetime": day + rng.choice("T ") + clock}[kind]
        cases.append([damaged(rng, moment(rng).strftime(form))])
    if kind == "date":  # CPython does not look at what follows eight digits
        cases = [[text] for [text] in cases if len(text) < 10 or text[4] == "-"]
    assert_calls_agree(DATES, f"{kind}.fromisoformat", cases)


def test_generated_months():
    rng = random.Random(5)
    years = [1900, 2000, 2015, *rng.sample(range(2, 9999), 20)]
    cases = [(year, rng.randint(1, 12), rng.randrange(7), rng.randrange(11)) for year in years * 2]
    setup = """
        import calendar
        def facts(year, month, first, width):
            calendar.setfirstweekday(first)
            own = calendar.Calendar(first)
            return (
                calendar.isleap(year), calendar.leapdays(1999, year), calendar.firstweekday(),
                calendar.monthrange(year, month), calendar.weekday(year, month, 28),
                calendar.monthcalendar(year, month), calendar.month(year, month, width, width % 3),
                own.monthdays2calendar(year, month), own.monthdatescalendar(year, month),
                next(own.itermonthdates(year, month)).isocalendar(), calendar.weekheader(width),
                calendar.month_name[month], calendar.day_abbr[first], list(calendar.month_abbr),
            )
    """
    assert_calls_agree(setup, "facts", [*cases, (2024, 13, 0, 2), (2024, 1, 7, 2)], messages=True)


def test_seeded_draws():
    assert_agrees("""
        import random
        random.seed(42)
        cards, own = list(range(9)), random.Random("a")
        random.shuffle(cards)
        print(cards, random.randint(1, 6), random.sample(cards, 3), random.gauss(0, 1))
        print(own.random(), own.choices("abc", [1, 2, 3], k=4), own.seed(1), own.uniform(1, 2))
    """)


def test_unseeded_draws_come_from_the_sessions_number():
    code = """
import random, uuid
print(random.random(), random.Random().random(), random.Random().random())
own = random.Random(1)
random.seed(), own.seed()
print(random.random(), own.random(), uuid.uuid4())
"""
    printed, error = in_sandbox(code)
    *draws, identifier = printed.split()
    assert (printed, None) == in_sandbox(code) == (printed, error)
    assert len(set(draws)) == 5
    assert (len(identifier), identifier[14]) == (36, "4")
