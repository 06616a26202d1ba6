"""A `postgresql://` URL, and how to speak of it without its password."""

import re
from contextlib import suppress
from urllib.parse import quote, urlencode

import psycopg
from psycopg.conninfo import conninfo_to_dict

from kvist.errors import StoreError

_SECRETS = "password", "sslpassword", "oauth_client_secret", "scram_client_key", "scram_server_key"
# So that a server which vanishes without a word is noticed. The URL can say otherwise.
_DEFAULTS = {
    "application_name": "kvist",
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "2",
    "keepalives_count": "3",
    "tcp_user_timeout": "15000",
}
_FORM = "postgresql://USER:PASSWORD@HOST:PORT/DATABASE"


class Address:
    """`name` is a URL that leads to the same database, without its secrets."""

    def __init__(self, url: str) -> None:
        given = _settings_in(url)
        self.settings = _DEFAULTS | given | {"client_encoding": "UTF8"}
        self.has_secret = any(key in given for key in _SECRETS)
        self.name = _url_of({key: value for key, value in given.items() if key not in _SECRETS})

    def __repr__(self) -> str:
        return f"Address({self.name!r})"


def _settings_in(url: str) -> dict[str, str]:
    """Refuses a URL in which libpq would take part of a password for a name, which errors show."""
    rest = re.sub(r"^.*?:[/\\]{1,2}", "", url.strip(), count=1)
    account = rest.rpartition("@")[0]
    if (":" in account and re.search("[@/?]", account)) or re.match(r"[^/]*\?", account):
        raise StoreError(
            f"the store's URL is not {_FORM}: in a password or an option, "
            "write @ as %40, / as %2F and ? as %3F"
        )
    with suppress(psycopg.Error, ValueError):  # which may quote the password, so is not chained
        given = {key: str(value) for key, value in conninfo_to_dict(f"postgresql://{rest}").items()}
        shown = " ".join(value for key, value in given.items() if key not in _SECRETS)
        is_sound = re.fullmatch(r"[\d,]*", given.get("port", "")) and "\0" not in rest
        if is_sound and not re.search(r"password\s*=", shown, re.IGNORECASE):
            return given
    raise StoreError(f"the store's URL is not {_FORM}, or has an unknown option; write % as %25")


def _url_of(settings: dict[str, str]) -> str:
    user = f"{quote(settings.pop('user'), safe='')}@" if "user" in settings else ""
    place = ""
    if re.fullmatch(r"[\w.-]+", settings.get("host", "")) and settings.get("port", "0").isdigit():
        place = settings.pop("host") + (f":{settings.pop('port')}" if "port" in settings else "")
    database = quote(settings.pop("dbname", ""), safe="")
    options = f"?{urlencode(settings, quote_via=quote, safe='/')}" if settings else ""
    return f"postgresql://{user}{place}/{database}{options}"
