"""What the readers refuse. Each limit is far above ordinary data."""

from unshortcut.errors import InputError

FIELD_CHARS = 2**24
RECORD_CHARS = 2**26
NESTING = 100
CLASSES = 10_000
UNPACKED_BYTES = 2**35
EXPANSION = 500  # unpacked bytes per packed byte...
EXPANSION_FREE_BYTES = 2**28  # ...once a file unpacks to more than this

LEAST_MEMBER_BYTES = 4096  # what a file of a zip takes on a disk, however small it is

MALFORMED_ROWS = 10  # reading stops past both of these
MALFORMED_SHARE = 0.05


def unpacked_limit(packed: int) -> int:
    return min(UNPACKED_BYTES, max(EXPANSION_FREE_BYTES, EXPANSION * packed))


def check_unpacked(name: str, unpacked: int, limit: int) -> None:
    if unpacked > limit:
        raise InputError(
            f"{name} unpacks to more than {limit / 2**20:,.0f} MiB, the limit for a file of its size. "
            "If that is right, unpack it yourself or save it as CSV."
        )


def too_long(where: str, what: str, limit: int) -> InputError:
    fix = "Shorten it, or look there for a missing quote or line break."
    return InputError(f"{where}: {what} is longer than the limit of {limit:,} characters. {fix}")


def check_malformed(name: str, malformed: int, total: int, first: str) -> None:
    if malformed > max(MALFORMED_ROWS, MALFORMED_SHARE * total):
        fix = "Correct them, or save the table again as quoted CSV or JSON Lines."
        raise InputError(f"{name}: {malformed:,} of {total:,} rows are malformed (the first, {first}). {fix}")
