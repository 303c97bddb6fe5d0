"""Playing files through an exported model, and measuring what comes out."""
