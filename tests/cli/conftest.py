from tests.pick.conftest import me  # noqa: F401
