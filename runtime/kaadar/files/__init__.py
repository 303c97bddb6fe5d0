"""Users' files: `formats` opens them, `layout` finds the frames, `datasets` adds labels."""
