"""What people use: the dashboard and the command line."""
