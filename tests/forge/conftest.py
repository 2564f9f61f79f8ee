from tests.forge.fixtures import fix, github, tested, waits

__all__ = ["fix", "github", "tested", "waits"]
