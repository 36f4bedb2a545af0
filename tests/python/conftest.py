import pytest

pytest.register_assert_rewrite("each_python")
