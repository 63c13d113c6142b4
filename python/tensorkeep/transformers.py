"""Hugging Face transformers: loading models, and a Trainer's checkpoints.

Importing this module imports transformers. docs/guides/transformers.md is its guide.
"""

from ._pretrained import from_pretrained
from ._trainer import Checkpoints

__all__ = ["Checkpoints", "from_pretrained"]
