"""Users' files: `listing` finds them, `formats` opens them, `layout` finds the frames in them,
and `datasets` gives those frames with their labels."""
