"""The rights to tables that an upgrade adds."""


def grant_like(model: str, *tables: str) -> str:
    """A PL/pgSQL block that gives each role the rights to `tables` that it has to `model`.

    The role that upgrades may not be the owner, whose rights are not listed until a first GRANT.
    """
    return f"""DECLARE given record; BEGIN FOR given IN
        SELECT privilege_type, coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC') AS role
        FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner)))
        WHERE oid = 'kvist.{model}'::regclass
    LOOP
        EXECUTE format('GRANT %s ON {", ".join(f"kvist.{table}" for table in tables)} TO %s',
            given.privilege_type, given.role);
    END LOOP; END"""
