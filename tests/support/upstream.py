"""Upstream's CRDs and chart values, kept beside the checkout and not in it."""

import pytest

from tests.support.yard import ROOT

UPSTREAM = ROOT.parent / "shared/upstream"
needs_upstream = pytest.mark.skipif(
    not UPSTREAM.is_dir(), reason="needs upstream's CRDs and charts in ../shared/upstream"
)
