"""What clients and the server share: the protocol, connecting sockets and keys."""
