"""What all charts are made of. Each analysis draws its own with these."""

from importlib.util import find_spec

from polconf.errors import UsageError


def require_extra() -> None:
    if not all(map(find_spec, ("altair", "jinja2", "vl_convert"))):
        raise UsageError(
            "Charts and reports need the extra 'report'. "
            'In a clone of polconf, run: pip install ".[report]"'
        )
