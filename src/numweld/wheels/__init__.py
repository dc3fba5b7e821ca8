"""Choose, inspect, install and build prebuilt CUDA binaries."""
