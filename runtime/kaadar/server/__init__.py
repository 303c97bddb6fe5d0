"""The server. `loop` moves each frame one way: from a source, through `engine`, to the sinks."""
