"""A site's "no"."""

from burnfed.shared.protocol.outcomes import Failure, Rule


class Refusal(Exception):
    """`kind` goes to the coordinator, and the reason stays in the site's own log."""

    def __init__(self, kind: Failure | Rule, reason: str = "") -> None:
        super().__init__(reason)
        self.kind = kind


class SittingOut(Exception):
    """The site takes no part in a topic: for want of labels, or by a `rule` of its policy."""

    def __init__(self, rule: Rule | None = None) -> None:
        super().__init__(rule)
        self.rule = rule
