"""The dashboard's pages. Each reads the view, calls the core and shows the result."""
