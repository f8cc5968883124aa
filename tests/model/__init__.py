"""Random histories, run against both the bus and a plain model of its contract."""

import pytest

pytest.register_assert_rewrite("tests.model.machine")
