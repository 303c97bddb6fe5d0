"""One stream's state, and the decisions and events that its frames give."""
