import os
import unittest


def need(condition: object, why: str) -> None:
    """Skips the test unless `condition` holds. In CI it fails instead."""
    if not condition:
        assert "CI" not in os.environ, f"CI must not skip: {why}"
        raise unittest.SkipTest(f"skipped: {why}")
