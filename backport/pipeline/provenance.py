"""What a backport's commits say about how they were made, which an audit must not forget."""

from msgspec.structs import replace

from backport.git import Repo
from backport.model import Finding
from backport.pipeline.messages import resolvers_of
from backport.pipeline.record import record_of
from backport.results import Results


def with_provenance(repo: Repo, results: Results) -> Results:
    """Ask for a review of a resolver's commits, and fail a draft that still has its conflict."""
    shas = repo.text("rev-list", str(results.head), f"^{results.base}").split()
    named = {sha: names for sha in shas if (names := resolvers_of(repo.commit(sha)))}
    if named and not any(gap.code == "resolver-used" for gap in results.gaps):
        from backport.resolver.review import made_by_resolver

        gap = made_by_resolver([name for names in named.values() for name in names], list(named))
        results = replace(results, gaps=[gap, *results.gaps])
    head = repo.commit(str(results.head))
    record = record_of(head)
    if not (record and record.describes(head)):
        return results
    text = "This commit was pushed with a conflict here, and nobody has resolved it yet."
    found = [Finding("conflict-marker", "error", path, None, text) for path in record.unresolved]
    return replace(results, findings=[*found, *results.findings])
