"""The HTML page of `kaadar eval --report`."""
