from tests.forge.fixtures import github, waits
from tests.pick.conftest import me

__all__ = ["github", "me", "waits"]
