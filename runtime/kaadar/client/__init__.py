"""Clients. `core` keeps the protocol's state with no I/O; `connection` and `subscription` join it
to sockets; and `blocking` and `aio` add only their own way of waiting."""
