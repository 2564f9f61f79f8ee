"""Resolves the conflicts of one text file, as far as the rules and the checks allow.

The rules for tables and lists go first. Each result goes through the checks of one file, and a
candidate with fewer errors beats the first choice.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from backport.apply.candidates import Proposal, candidates
from backport.apply.lineage import FileHistory, Lineage
from backport.apply.rules.interface import Decision, RegionCase, Rewrite, StructureRule, TextCase
from backport.apply.rules.order import STRUCTURE_RULES
from backport.diff import markers
from backport.diff.encoding import format_of, merged_format, normalised
from backport.diff.lines import span, split_lines
from backport.diff.markers import Chunk, Region, Sides
from backport.git.merge import merge_texts
from backport.model import Finding, Resolve

MOST_REGIONS = 200
"""A file with more is left to a person."""
_MOST_CHECKS = 12
_NEVER_ACCEPTED = ("syntax", "duplicate")


class Draft(Struct, frozen=True):
    """A merge of one file, with regions where it is not resolved."""

    files: Sides
    chunks: Sequence[Chunk]
    decisions: tuple[Decision, ...] = ()
    origins: Sequence[int] | None = None
    """Once a rule has rewritten the base: where each of its lines, and its end, used to be."""

    @property
    def regions(self) -> tuple[Region, ...]:
        return tuple(chunk for chunk in self.chunks if isinstance(chunk, Region))

    def with_decisions(self, decisions: Sequence[Decision]) -> Draft:
        """Add decisions, with their line numbers moved back to those of the original base."""
        found = list(self.decisions)
        for decision in decisions:
            if self.origins and (old := decision.old) is not None:
                old = range(self.origins[old.start], self.origins[old.stop])
                decision = replace(decision, old=old)
            found.append(decision)
        return replace(self, decisions=tuple(found))

    def with_choices(self, choices: Sequence[Proposal | None]) -> Draft:
        waiting = iter(choices)
        chunks = [
            choice.lines if isinstance(chunk, Region) and (choice := next(waiting)) else chunk
            for chunk in self.chunks
        ]
        decisions = [decision for choice in choices if choice for decision in choice.decisions]
        return replace(self.with_decisions(decisions), chunks=chunks)

    def with_conflicts(self) -> Draft:
        """Add a decision for each region that is left."""
        reason = "The target's lines differ from those that it changes."
        spans = [(span(r.base_at, r.base), span(r.source_at, r.source)) for r in self.regions]
        return self.with_decisions([Decision(None, "conflict", reason, False, *s) for s in spans])


class TextMerge:
    """Merges one file. `paths` are its target and source paths. `label` is in git's markers."""

    def __init__(
        self,
        lineage: Lineage,
        paths: tuple[str, str],
        blobs: Sequence[bytes],
        label: str,
        check: Callable[[bytes], list[Finding]],
    ) -> None:
        self._lineage = lineage
        self._path, self._source_path = paths
        self._blobs = blobs
        self._label = label
        self._check = check
        self._errors: dict[bytes, list[Finding]] = {}

    def resolve(self, merged: bytes, resolve: Resolve) -> Draft | None:
        """Return the best draft. None if the conflicts cannot be read, or are too many."""
        files = Sides(*(split_lines(normalised(blob)) for blob in self._blobs))
        if merged.count(self._label.encode()) > MOST_REGIONS:
            return None
        if all(b"".join(lines) == blob for lines, blob in zip(files, self._blobs, strict=True)):
            chunks = markers.parse(merged, self._label, files)
        else:
            chunks = self._merge(files)
        if chunks is None:
            return None
        start = Draft(files, chunks)
        if resolve != "none" and len(chunks) == 1 and len(set(map(format_of, self._blobs))) > 1:
            reason = "The target's file differs only in its line endings or byte-order mark."
            return start.with_decisions([Decision("line-endings", "adapted", reason)])
        untouched = self._by_lines(start, "none")
        if resolve == "none":
            return untouched
        drafts = []
        for structured in self._by_structure(start, STRUCTURE_RULES, resolve):
            draft = self._by_lines(structured, resolve)
            if draft.decisions == untouched.decisions or self._is_acceptable(draft):
                drafts.append(draft)
                if not draft.regions and not self._errors_in(draft):
                    break
        return min(drafts, key=self._rank, default=untouched)

    def content(self, draft: Draft, labels: tuple[str, str, str]) -> bytes:
        form = merged_format(*self._blobs)
        if draft.regions and not draft.chunks[-1]:
            form = form._replace(unterminated=False)
        return form.restore(markers.render(draft.chunks, labels))

    def _rank(self, draft: Draft) -> tuple[bool, int]:
        return (True, 0) if draft.regions else (False, len(self._errors_in(draft)))

    def _merge(self, files: Sides) -> list[Chunk] | None:
        base, target, source = (b"".join(lines) for lines in files)
        merged = merge_texts(self._lineage.repo, base, target, source, self._label)
        return markers.parse(merged, self._label, files)

    def _by_structure(
        self, draft: Draft, rules: Sequence[StructureRule], resolve: Resolve
    ) -> Iterator[Draft]:
        """Yield the drafts that these rules give. The last is `draft` itself."""
        if not rules or not draft.regions:
            yield draft
            return
        rule = rules[0]
        for answer in rule.answers(TextCase(self._path, draft.files, draft.regions), resolve):
            decisions = [rule.decision(answer, old, new) for old, new in answer.value.made]
            if rewritten := self._rewritten(draft.with_decisions(decisions), answer.value):
                yield from self._by_structure(rewritten, rules[1:], resolve)
        yield from self._by_structure(draft, rules[1:], resolve)

    def _rewritten(self, draft: Draft, rewrite: Rewrite) -> Draft | None:
        """Make the same part of the pick in the base, so that git sees only the rest."""
        base = list(draft.files.base)
        origins = list(draft.origins or range(len(base) + 1))
        for old, new in reversed(rewrite.made):
            base[old.start : old.stop] = draft.files.source[new.start : new.stop]
            origins[old.start : old.stop] = [origins[old.start]] * len(new)
        files = Sides(tuple(base), rewrite.target, draft.files.source)
        chunks = self._merge(files)
        return None if chunks is None else Draft(files, chunks, draft.decisions, origins)

    def _by_lines(self, draft: Draft, resolve: Resolve) -> Draft:
        """Take each region's first candidate, then any other that leaves fewer errors."""
        history = FileHistory(self._lineage, self._path, self._source_path, draft.files.target)
        options = candidates([RegionCase(draft.files, r, history) for r in draft.regions], resolve)
        choices = [found[0] if found else None for found in options]
        others = [(index, other) for index, found in enumerate(options) for other in found[1:]]
        for index, other in others[:_MOST_CHECKS]:
            errors = len(self._errors_in(draft.with_choices(choices)))
            trial = [*choices[:index], other, *choices[index + 1 :]]
            if errors and len(self._errors_in(draft.with_choices(trial))) < errors:
                choices = trial
        return draft.with_choices(choices)

    def _is_acceptable(self, draft: Draft) -> bool:
        # An open region is checked with the target's side, so an error may come from that side.
        return bool(draft.regions) or not any(
            error.kind.startswith(_NEVER_ACCEPTED) for error in self._errors_in(draft)
        )

    def _errors_in(self, draft: Draft) -> list[Finding]:
        parts = [c.target if isinstance(c, Region) else c for c in draft.chunks]
        content = b"".join(line for part in parts for line in part)
        if content not in self._errors:
            self._errors[content] = [f for f in self._check(content) if f.severity == "error"]
        return self._errors[content]
