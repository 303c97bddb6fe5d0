"""The clients that wait by blocking their thread."""
