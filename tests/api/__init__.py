"""What each operation answers, to good input and to bad."""

import pytest

pytest.register_assert_rewrite("tests.api.helpers")
