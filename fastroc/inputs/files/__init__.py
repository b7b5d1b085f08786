"""Reading from files: paths and folders, and a module for each format."""
