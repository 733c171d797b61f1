"""Planning, which is pure: a request and a manifest give an immutable plan, with no I/O."""

from index.query.plan.filters import Plan, plan_filter

__all__ = ["Plan", "plan_filter"]
