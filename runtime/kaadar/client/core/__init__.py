"""The state of the protocol on a client's side: no sockets, no threads and no clock."""
