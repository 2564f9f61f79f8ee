from tests.check.conftest import trees  # noqa: F401
