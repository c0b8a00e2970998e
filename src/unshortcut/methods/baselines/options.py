"""The options of the baselines that have some of their own."""

from dataclasses import dataclass

from unshortcut.config import MethodOptions, setting


@dataclass(frozen=True, kw_only=True)
class JttOptions(MethodOptions):
    """JTT"""

    jtt_epochs: int = setting(1, "Epochs of jtt's first model.", within="[1, inf)")
    jtt_repeats: int = setting(6, "How often jtt trains on each row that its first model got wrong.", within="[1, inf)")


@dataclass(frozen=True, kw_only=True)
class LtgrOptions(MethodOptions):
    """LTGR"""

    gradient_steps: int = setting(20, "Steps of the integrated gradients in ltgr.", within="[1, inf)")
