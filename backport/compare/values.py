"""What a comparison takes and gives."""

from msgspec import Struct

from backport.model import CommitId, DeviceComparison, Difference, TreeId
from backport.results import Gap


class Picked(Struct, frozen=True):
    commit: CommitId
    parent_tree: TreeId


class Comparison(Struct, frozen=True):
    differences: list[Difference] = []
    devices: list[DeviceComparison] = []
    gaps: list[Gap] = []
