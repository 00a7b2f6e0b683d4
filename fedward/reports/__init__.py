"""Reports on a run or a sweep: one HTML page, with its tables and figures as files."""
