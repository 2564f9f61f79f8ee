from tests.forge.fixtures import fix, github, proven, waits

__all__ = ["fix", "github", "proven", "waits"]
