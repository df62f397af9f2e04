"""The vendor's `fully_shard` is torch's with tuning for a card, so here it is torch's."""

from torch.distributed.fsdp import fully_shard

__all__ = ["fully_shard"]
