"""An NVIDIA GPU as a device: memory, streams, copies and launches."""
