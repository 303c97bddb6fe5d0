"""The server. A frame goes from `loop` (sockets) to `engine` (no I/O) and back."""
