"""Treated data in other libraries' training loops."""

from unshortcut.integrations.trainer import Trainer

__all__ = ["Trainer"]
