"""The screening report, for a reader who is no psychometrician."""
