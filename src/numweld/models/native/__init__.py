"""numweld's own engine: convolutional networks lowered onto its arrays and cuDNN."""

from numweld.models.native.engine import NativeEngine
from numweld.models.native.network import UnsupportedError

__all__ = ["NativeEngine", "UnsupportedError"]
