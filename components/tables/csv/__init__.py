"""CSV as people save it: its dialect, its layout, its byte ranges and its cells."""
