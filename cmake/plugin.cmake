# The ggml plug-in and its tests.
