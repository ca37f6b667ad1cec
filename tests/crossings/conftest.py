import pytest

pytest.register_assert_rewrite("tests.crossings.agreement", "tests.crossings.refusals")
